package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"time"
)

// output runs a program to its end.
func output(ctx context.Context, name string, args ...string) ([]byte, error) {
	said, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", name, err, bytes.TrimSpace(said))
	}
	return said, nil
}

// pin confines all threads of a process, and the children that it starts from now on, to a core.
func pin(ctx context.Context, pid, core int) error {
	_, err := output(ctx, "taskset", "--all-tasks", "--pid", "--cpu-list", strconv.Itoa(core), strconv.Itoa(pid))
	return err
}

// cpuTime is how long the threads of a process have run, in the kernel too.
func cpuTime(pid int) (time.Duration, error) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	var total time.Duration
	for _, file := range files {
		// A thread may have ended since it was listed.
		text, _ := os.ReadFile(file)
		first, _, _ := bytes.Cut(text, []byte(" "))
		nanoseconds, _ := strconv.ParseInt(string(first), 10, 64)
		total += time.Duration(nanoseconds)
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc/%d/task/*/schedstat has no CPU time: the process has ended, or the kernel keeps none", pid)
	}
	return total, nil
}

// field returns the value of a line "name: value", or nothing.
func field(text []byte, name string) string {
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)( kB)?\r?$`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func residentBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(field(status, "VmRSS"), 10, 64)
	return kibibytes << 10, err
}

func describeHardware() string {
	// What can't be read is left blank.
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%s (family %s, model %s), %d cores, %s, Linux %s",
		field(cpu, "model name"), field(cpu, "cpu family"), field(cpu, "model"), runtime.NumCPU(), runtime.GOARCH, bytes.TrimSpace(kernel))
}
