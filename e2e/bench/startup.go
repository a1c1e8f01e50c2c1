package main

import (
	"context"
	"strconv"
	"time"
)

// extraWorkers are added to a second Envoy, whose growth over the first gives the memory of one.
const extraWorkers = 4

// footprint is what an Envoy takes before any request.
type footprint struct {
	title string
	// startup and resident are of an Envoy with one worker, on one core.
	startup             time.Duration
	resident, perWorker int64
}

func (r *rig) footprints(ctx context.Context) ([]footprint, error) {
	var all []footprint
	for _, row := range allRows {
		if row.name != "bare" && row.name != "keys" && row.name != "many" {
			continue
		}
		c := row.comparison(r.options).subject
		startup, one, err := r.idle(ctx, c, 1, strconv.Itoa(r.proxyCore))
		if err != nil {
			return nil, err
		}
		_, several, err := r.idle(ctx, c, 1+extraWorkers, r.bothCores())
		if err != nil {
			return nil, err
		}
		all = append(all, footprint{row.title, startup, one, (several - one) / extraWorkers})
	}
	return all, nil
}

func (r *rig) idle(ctx context.Context, c contender, workers int, cores string) (startup time.Duration, resident int64, err error) {
	p, err := r.launch(ctx, c, workers, cores)
	if err != nil {
		return 0, 0, err
	}
	defer p.Stop()
	resident, err = residentBytes(p.Pid())
	return p.startup, resident, err
}
