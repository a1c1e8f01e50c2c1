package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// saturatingConnections keep an Envoy from ever waiting for the load.
const saturatingConnections = 32

// cost is what a proxy has spent, and on how many requests.
type cost struct {
	requests uint64
	// cpu has a time for each of the proxy's pids.
	cpu []time.Duration
}

func (c cost) total() (sum time.Duration) {
	for _, part := range c.cpu {
		sum += part
	}
	return sum
}

// micros is a time over the requests, in microseconds.
func (c cost) micros(spent time.Duration) float64 { return spent.Seconds() * 1e6 / float64(c.requests) }
func (c cost) perRequest() float64                { return c.micros(c.total()) }

// pids are Envoy's, and with a fleet the service's and Redis's.
func (p *proxy) pids() []int {
	if p.store == nil {
		return []int{p.Pid()}
	}
	return []int{p.Pid(), p.store.service.Process.Pid, p.store.redis.Process.Pid}
}

func (p *proxy) cpuTimes() (times []time.Duration, err error) {
	for _, pid := range p.pids() {
		spent, err := cpuTime(pid)
		if err != nil {
			return nil, err
		}
		times = append(times, spent)
	}
	return times, nil
}

// round is two proxies' costs over the same seconds.
type round struct {
	subject, baseline cost
	length            time.Duration
}

func (r round) ratio() float64 { return r.subject.perRequest() / r.baseline.perRequest() }

// busy is the share of their core that the two used.
func (r round) busy() float64 {
	return (r.subject.total() + r.baseline.total()).Seconds() / r.length.Seconds()
}

// runRound loads two proxies at once.
func (r *rig) runRound(ctx context.Context, pair [2]*proxy, connections, seconds int) (round, error) {
	var costs [2]cost
	// The admin pages are read outside the span whose CPU counts.
	for side, p := range pair {
		s, err := p.stats(ctx)
		if err != nil {
			return round{}, err
		}
		costs[side].requests = s.answers()
	}
	// A wrk that is never started ends with the round.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var loads [2]func() error
	for side, p := range pair {
		var err error
		if loads[side], err = r.readyWrk(ctx, p, connections, seconds); err != nil {
			return round{}, err
		}
	}
	var group errgroup.Group
	began := time.Now()
	for side, p := range pair {
		group.Go(func() error {
			before, err := p.cpuTimes()
			err = errors.Join(err, loads[side]())
			after, afterErr := p.cpuTimes()
			for i := range min(len(before), len(after)) {
				costs[side].cpu = append(costs[side].cpu, after[i]-before[i])
			}
			return p.withLog(errors.Join(err, afterErr))
		})
	}
	if err := group.Wait(); err != nil {
		return round{}, err
	}
	length := time.Since(began)
	for side, p := range pair {
		s, err := p.stats(ctx)
		if err != nil {
			return round{}, err
		}
		if costs[side].requests = s.answers() - costs[side].requests; costs[side].requests == 0 {
			return round{}, p.withLog(errors.New("no request was answered"))
		}
	}
	return round{costs[0], costs[1], length}, nil
}

// readyWrk has wrk read its requests, and returns the function that runs the load to its end.
func (r *rig) readyWrk(ctx context.Context, p *proxy, connections, seconds int) (func() error, error) {
	wrk := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", strconv.Itoa(connections), "--duration", strconv.Itoa(seconds),
		"--script", r.file("load.lua"), "http://"+p.address, "--", p.file("requests"), strconv.Itoa(rand.IntN(1<<30)))
	wrk.Stderr = os.Stderr
	input, inputErr := wrk.StdinPipe()
	report, reportErr := wrk.StdoutPipe()
	if err := errors.Join(inputErr, reportErr, wrk.Start()); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(report, make([]byte, len("ready\n"))); err != nil {
		return nil, fmt.Errorf("starting wrk: %w", errors.Join(err, wrk.Wait()))
	}
	return func() error {
		closeErr := input.Close()
		said, readErr := io.ReadAll(report)
		if err := errors.Join(closeErr, readErr, wrk.Wait()); err != nil {
			return fmt.Errorf("wrk: %w", err)
		}
		if field(said, "failures") != "0" {
			return fmt.Errorf("some requests got no answer:\n%s", said)
		}
		return nil
	}, nil
}
