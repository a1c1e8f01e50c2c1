package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// result is a comparison's figures.
type result struct {
	comparison
	// rounds is sorted by ratio.
	rounds []round
	// added is nil where latency wasn't measured.
	added                *latency
	recordBytes, vmBytes int64
}

func (r *result) median() round { return r.rounds[len(r.rounds)/2] }

// start returns a one-worker proxy at its steady state, on the proxies' core.
func (r *rig) start(ctx context.Context, c contender) (p *proxy, err error) {
	if c.filter == planlimit && c.load.fleetMode != "" {
		if c.store, err = r.startStore(ctx); err != nil {
			return nil, err
		}
	}
	// Both cores compile the module sooner.
	if p, err = r.launch(ctx, c, 1, r.bothCores()); err != nil {
		if c.store != nil {
			c.store.stop()
		}
		return nil, err
	}
	if err = pin(ctx, p.Pid(), r.proxyCore); err == nil {
		err = p.withLog(p.prepare(ctx))
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	// The upstream shouldn't have to collect the seed's garbage under load.
	runtime.GC()
	return p, nil
}

func (r *rig) compare(ctx context.Context, c comparison) (*result, error) {
	baseline, err := r.start(ctx, c.baseline)
	if err != nil {
		return nil, err
	}
	defer baseline.stop()
	subject, err := r.start(ctx, c.subject)
	if err != nil {
		return nil, err
	}
	defer subject.stop()

	res, pair := &result{comparison: c, recordBytes: int64(subject.recordBytes)}, [2]*proxy{subject, baseline}
	res.subject.store = subject.store
	connections := cmp.Or(c.connections, r.connections)
	if _, err := r.runRound(ctx, pair, connections, 1); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	for i := range r.rounds {
		next, err := r.runRound(ctx, pair, connections, r.seconds)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(os.Stderr, "%s, round %d: %.2f µs over %.2f µs is %.3f\n", c.name, i+1, next.subject.perRequest(), next.baseline.perRequest(), next.ratio())
		res.rounds = append(res.rounds, next)
	}
	slices.SortFunc(res.rounds, func(a, b round) int { return cmp.Compare(a.ratio(), b.ratio()) })
	if r.latency > 0 {
		if res.added, err = r.latencyOverBare(ctx, subject, cmp.Or(c.connections, 1)); err != nil {
			return nil, err
		}
	}
	if _, err := baseline.awaitAudit(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", c.baselineName, err)
	}
	counted, err := subject.awaitAudit(ctx)
	res.vmBytes = int64(counted[vmMemoryGauge])
	return res, err
}

func (r *rig) latencyOverBare(ctx context.Context, subject *proxy, connections int) (*latency, error) {
	load := subject.load
	load.spent = false
	bare, err := r.start(ctx, contender{filter: noFilter, load: load})
	if err != nil {
		return nil, err
	}
	defer bare.stop()
	added, err := addedLatency(ctx, [2]*proxy{subject, bare}, connections, r.latency)
	return &added, err
}

// hold keeps one proxy under load, for a profiler.
func (r *rig) hold(ctx context.Context, c comparison) error {
	p, err := r.start(ctx, c.subject)
	if err != nil {
		return err
	}
	defer p.stop()
	if p.filter == planlimit {
		if err := writePerfMap(p.Pid(), p.module); err != nil {
			fmt.Fprintln(os.Stderr, "perf won't have the names of the module's functions:", err)
		}
	}
	load, err := r.readyWrk(ctx, p, cmp.Or(c.connections, r.connections), r.holdSeconds)
	if err != nil {
		return err
	}
	pids := strings.ReplaceAll(strings.Trim(fmt.Sprint(p.pids()), "[]"), " ", ",")
	fmt.Fprintf(os.Stderr, "Under load for %d s. Try: perf record -p %s\n", r.holdSeconds, pids)
	fmt.Println(pids)
	if err := load(); err != nil {
		return err
	}
	_, err = p.awaitAudit(ctx)
	return err
}
