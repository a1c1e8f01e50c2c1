//go:build soak

package soak_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"

	"planlimit/e2e/harness"
)

func madeUpKey(caller int) hpack.HeaderField {
	return field("x-api-key", fmt.Sprint("made-up-", caller))
}

// madeUpAddress gives each caller a /64 of its own in the documentation range.
func madeUpAddress(caller int) hpack.HeaderField {
	address := [16]byte{0x20, 0x01, 0x0d, 0xb8, 0, byte(caller >> 16), byte(caller >> 8), byte(caller), 15: 1}
	return field("x-forwarded-for", netip.AddrFrom16(address).String())
}

func TestAFloodOfCallersLevelsOffAndSparesCustomers(t *testing.T) {
	maxCallers := size(100_000, 5_000)
	config := fmt.Sprintf(`{
		"plans": {"open": {"hour": 100, "6h": 200, "day": 500, "month": 5000}, "paid": {"day": 50}},
		"accounts": {"regular": {"plan": "paid", "keys": ["regular"]}, "late": {"plan": "paid", "keys": ["late"]}},
		"unlisted_keys": "open", "anonymous": "open", "trust_forwarded_for": true, "max_callers": %d
	}`, maxCallers)
	eachVersion(t, func(t *testing.T, e *harness.Envoy) {
		site := e.Listen(t, harness.Listener{Config: config, Manager: answeringItself + "xff_num_trusted_hops: 1"})
		flood := flood{site: site, maxCallers: maxCallers}
		flood.run(t, "keys", madeUpKey)
		flood.run(t, "addresses", madeUpAddress)

		late := harness.Race(t, harness.Request{Headers: []string{"x-api-key: late"}}, 60, 4, site.Client)
		assert.Equal(t, map[int]int{http.StatusOK: 50, http.StatusTooManyRequests: 10}, harness.CountStatuses(late))
		vm := int(e.Stat(t, "wasmcustom.planlimit.vm_memory_bytes"))
		t.Logf("largest VM %s", inMiB(vm))
		assert.LessOrEqual(t, vm, vmCeiling)
	})
}

type flood struct {
	site       *harness.Site
	maxCallers int
	// The requests so far, of made-up callers and of the regular customer.
	admitted, regular int
}

// run sends one request each for ten times max_callers of callers, a tenth at a time.
func (f *flood) run(t *testing.T, kind string, caller func(int) hpack.HeaderField) {
	overflow := f.site.Metric(t, "overflow")
	heap := []int{heapBytes(t, f.site.Envoy)}
	for tenth := range 10 {
		statuses, err := load(f.site.Address, tenth*f.maxCallers, (tenth+1)*f.maxCallers, caller)
		require.NoError(t, err)
		require.Equal(t, f.maxCallers, statuses[http.StatusOK]+statuses[http.StatusTooManyRequests], "statuses: %v", statuses)
		f.admitted += statuses[http.StatusOK]
		heap = append(heap, heapBytes(t, f.site.Envoy))
		if tenth == 0 {
			f.site.AwaitMetric(t, "open.allowed", uint64(f.admitted))
			assert.Equal(t, f.maxCallers, statuses[http.StatusOK])
			assert.Equal(t, overflow, f.site.Metric(t, "overflow"), "max_callers of callers all have room")
		}

		f.regular++
		answer := f.site.Get(t, "/", "x-api-key: regular")
		require.Equal(t, http.StatusOK, answer.Status)
		require.Equal(t, strconv.Itoa(50-f.regular), answer.Remaining())
		t.Logf("%7d %s: Envoy's heap has grown by %s", (tenth+1)*f.maxCallers, kind, inMiB(heap[tenth+1]-heap[0]))
	}
	t.Logf("%s: %d bytes a caller at max_callers; a full table takes %d bytes times max_callers",
		kind, (heap[1]-heap[0])/f.maxCallers, (heap[10]-heap[0])/f.maxCallers)
	assert.Less(t, heap[10]-heap[8], (heap[2]-heap[0])/4, "the last fifth adds far less than the first")

	f.site.AwaitMetric(t, "open.allowed", uint64(f.admitted))
	assert.Greater(t, f.site.Metric(t, "overflow"), overflow+uint64(4*f.maxCallers))
	assert.Equal(t, "98", f.site.Get(t, "/", caller(0).Name+": "+caller(0).Value).Remaining(), "the first caller's usage is not forgotten")
	f.admitted++
}
