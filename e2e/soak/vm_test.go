//go:build soak

package soak_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"

	"planlimit/e2e/harness"
	"planlimit/internal/envoy"
	"planlimit/internal/wasmbuild"
)

const (
	listedKeys = 100_000
	vmCeiling  = 128 * mebibyte
	// Every sixteenth request is refused, since writing a reply allocates in ways that admitting doesn't.
	refusedEvery = 16
)

// listedAccounts gives each key an account of its own and lists it hashed, which makes the longest config.
func listedAccounts() string {
	var accounts strings.Builder
	for i := range listedKeys {
		fmt.Fprintf(&accounts, `"customer-%d":{"plan":"paid","keys":["sha256:%x"]},`, i, sha256.Sum256(fmt.Append(nil, "key-", i)))
	}
	return accounts.String()
}

func soakConfig(accounts string, edit int) string {
	return fmt.Sprintf(`{
		"plans": {"paid": {"minute": 600, "hour": 10000, "day": 100000, "month": %d}, "tiny": {"day": 1}},
		"accounts": {%s "spent": {"plan": "tiny", "keys": ["spent"]}},
		"response": {"reset": "iso"}
	}`, 1_000_000+edit, accounts)
}

func soakHeader(request int) hpack.HeaderField {
	if request%refusedEvery == 0 {
		return field("x-api-key", "spent")
	}
	return field("x-api-key", fmt.Sprint("key-", (request-request/refusedEvery)%listedKeys))
}

// soakVM runs rounds of requests with a config edit after each, and returns the first broken promise.
func soakVM(t *testing.T, e *harness.Envoy, module string) error {
	edits, perRound := size(30, 3), size(168_000, 64_000)
	accounts := listedAccounts()
	site := e.Listen(t, harness.Listener{Config: soakConfig(accounts, 0), Module: module, Manager: answeringItself})
	site.Get(t, "/", "x-api-key: spent")

	want := map[int]int{http.StatusOK: perRound - perRound/refusedEvery, http.StatusTooManyRequests: perRound / refusedEvery}
	var sizes []int
	for round := range edits + 1 {
		if round > 0 {
			if err := site.TryEdit(t, soakConfig(accounts, round)); err != nil {
				return fmt.Errorf("edit %d: %w", round, err)
			}
		}
		statuses, err := load(site.Address, round*perRound, (round+1)*perRound, soakHeader)
		require.NoError(t, err)
		if !maps.Equal(want, statuses) {
			return fmt.Errorf("round %d was answered %v, not %v", round, statuses, want)
		}
		// The tick that flushes the counters also sets the gauge.
		site.AwaitMetric(t, "paid.allowed", uint64((round+1)*want[http.StatusOK]))
		e.AwaitStat(t, "listener_manager.total_filter_chains_draining", 0)
		vm := int(e.Stat(t, "wasmcustom.planlimit.vm_memory_bytes"))
		require.Positive(t, vm)
		t.Logf("%7d requests, %2d edits: largest VM %s, Envoy's heap %s", (round+1)*perRound, round, inMiB(vm), inMiB(heapBytes(t, e)))
		if vm > vmCeiling {
			return fmt.Errorf("a VM has grown to %s", inMiB(vm))
		}
		sizes = append(sizes, vm)
	}
	// A VM never shrinks, and the collector's pacing lets it take a late step; the short form ends too soon to tell.
	if half, last := sizes[edits/2], sizes[edits]; !testing.Short() && last > half+half/4 {
		return fmt.Errorf("the VMs have not levelled off: %s at half time, %s at the end", inMiB(half), inMiB(last))
	}
	return nil
}

func TestTheVMsMemoryLevelsOff(t *testing.T) {
	eachVersion(t, func(t *testing.T, e *harness.Envoy) {
		require.NoError(t, soakVM(t, e, harness.ShippedModule(t)))
	})
}

// The short form ends before the fault shows, so `make soak-short` leaves this out.
func TestTheSoakFailsWithoutTheGarbageCollectionRecipe(t *testing.T) {
	module, err := wasmbuild.Build(t.Context(), wasmbuild.Options{NoGCRecipe: true})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "no-recipe.wasm")
	require.NoError(t, os.WriteFile(path, module, 0o600))

	err = soakVM(t, start(t, envoy.Oldest), path)
	require.Error(t, err)
	t.Log("as it should:", err)
}
