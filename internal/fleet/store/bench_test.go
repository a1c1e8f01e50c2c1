package store

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"planlimit/internal/fleet/wire"
	"planlimit/internal/limiter"
	"planlimit/internal/redistest"
	"planlimit/plans"
)

// BenchmarkApply gives the CPU that an item costs this process and Redis, on 1,000 accounts with
// four windows and records of about 1.5 KB.
func BenchmarkApply(b *testing.B) {
	const accounts, roomy = 1000, 1_000_000_000
	windows := []plans.Window{minute, hour, 24 * hour, plans.Month}
	for _, load := range []struct {
		name  string
		op    limiter.Op
		items int
	}{{"admit/1", limiter.Admit, 1}, {"admit/16", limiter.Admit, 16}, {"report/256", wire.Report, 256}} {
		b.Run(load.name, func(b *testing.B) {
			redis := redistest.Single(b, redistest.Options{})
			p := newProxy(b, openStore(b, redis, nil))
			now := p.store.clock.now()
			call := wire.Call{Name: p.name}
			var items []wire.Item
			for n := range uint64(accounts) {
				var history, charges []limiter.Change
				item := wire.Item{Op: load.op, Ticket: limiter.Ticket{Caller: account(n)}}
				for _, w := range windows {
					for step := int64(127); step >= 0; step-- {
						history = append(history, change(w, now-step*w.Millis()/128, 1))
					}
					item.Ticket.Lines = append(item.Ticket.Lines, line(w, roomy, 1))
					charges = append(charges, change(w, now, 1))
				}
				p.must(report(account(n), history...))
				if load.op == wire.Report {
					item = report(account(n), charges...)
				}
				items = append(items, item)
			}

			var reply []byte
			own, theirs := cpuNanos(b, os.Getpid()), cpuNanos(b, redis.Nodes[0].Pid())
			b.ReportAllocs()
			for at := 0; b.Loop(); at = (at + load.items) % (accounts - load.items) {
				var err error
				call.ID, call.Items = p.nextID(), items[at:at+load.items]
				if reply, err = p.store.Apply(b.Context(), &call, reply[:0]); err != nil {
					b.Fatal(err)
				}
			}
			done := float64(b.N * load.items)
			b.ReportMetric((cpuNanos(b, os.Getpid())-own)/done, "own-ns/item")
			b.ReportMetric((cpuNanos(b, redis.Nodes[0].Pid())-theirs)/done, "redis-ns/item")
			b.ReportMetric(float64(len(reply)/load.items), "reply-B/item")
		})
	}
}

func cpuNanos(b *testing.B, pid int) (total float64) {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, err := os.ReadDir(tasks)
	require.NoError(b, err)
	for _, thread := range threads {
		stat, err := os.ReadFile(tasks + thread.Name() + "/schedstat")
		require.NoError(b, err)
		nanos, err := strconv.ParseFloat(strings.Fields(string(stat))[0], 64)
		require.NoError(b, err)
		total += nanos
	}
	return total
}
