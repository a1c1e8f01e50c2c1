// Command planlimit checks, tries, simulates and deploys rate limit configs.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// Only the first signal is caught, so a second one ends a command that is slow to stop.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], interruptible{ctx, os.Stdin}, os.Stdout, os.Stderr))
}

// interruptible lets a signal end a command that waits for input.
type interruptible struct {
	ctx   context.Context
	input io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	var n int
	// A read that is given up goes on, so it can't have p.
	buffer, done := make([]byte, len(p)), make(chan error, 1)
	go func() {
		var err error
		n, err = r.input.Read(buffer)
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buffer[:n]), err
	case <-r.ctx.Done():
		return 0, context.Cause(r.ctx)
	}
}
