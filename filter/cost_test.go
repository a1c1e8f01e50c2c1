package main_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fourWindows = `{"minute": 600, "hour": 10000, "day": 100000, "month": 1000000}`

// hostCalls counts the calls that a request costs once its caller is known.
func (a *api) hostCalls(r request) (byName map[string]int, total int) {
	a.Do(r)
	clear(a.HostCalls)
	a.Do(r)
	for _, calls := range a.HostCalls {
		total += calls
	}
	return a.HostCalls, total
}

// The floor is what the job can't do without: read the key, the clock and the record, write the
// record, and set three headers.
func TestAPlainConfigMakesNoMoreHostCallsThanTheFloor(t *testing.T) {
	const floor = 7
	for name, a := range map[string]*api{
		"listed":   start(t, acme(fourWindows)),
		"unlisted": start(t, `{"plans": {"p": `+fourWindows+`}, "unlisted_keys": "p", "response": {"reset": "iso"}}`),
		"refused":  start(t, acme(`{"minute": 1}`)),
	} {
		want := floor
		if name == "unlisted" {
			want++ // The upstream's status, since a 401 gives the charge back.
		}
		calls, total := a.hostCalls(key("k1"))
		assert.LessOrEqual(t, total, want, "%s: %v", name, calls)
	}
}

// Old Envoys have no poll_oneoff, and neither has this host. The Go runtime calls it once its
// scavenger has slept, which a heap that shrinks after a large config brings about.
func TestMemoryLevelsOffThroughManyCollections(t *testing.T) {
	large, small := manyAccounts(fourWindows, 20_000), manyAccounts(fourWindows, 500)
	a := start(t, small)
	// Open streams are pointers to mark, which is where a collector that gets no turns stalls.
	for n := range 30_000 {
		a.Send(key(fmt.Sprint("key-", n%500)))
	}
	garbage := key(strings.Repeat("x", 1<<19))
	churn := func() int {
		for range 2 {
			a.edit(large)
			a.edit(small)
			for n := range 20_000 {
				if n%100 == 0 {
					a.expect(garbage, "400")
					a.Send(key("key-0")).Reset()
				}
				require.Equal(t, 1, a.admitted(key(fmt.Sprint("key-", n%500)), 1))
				a.Clock.Advance(10 * time.Millisecond)
			}
		}
		return a.MemoryBytes()
	}
	warm, later := churn(), churn()
	t.Logf("VM memory: %d MiB, then %d MiB", warm>>20, later>>20)
	assert.LessOrEqual(t, later, warm+warm/2)
	assert.LessOrEqual(t, later, 128<<20)
}

func TestAnIdleVMDoesNotGrow(t *testing.T) {
	a := start(t, acme(fourWindows))
	a.Clock.Advance(3 * time.Hour)
	a.expect(key("k1"), "200...")
	assert.LessOrEqual(t, a.MemoryBytes(), 16<<20)
}
