package main_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hourAndMonth = `{"hour": 10, "month": 100, "per_key": {"hour": 5}}`

func TestAnEditThatTurnsFleetOnKeepsUsage(t *testing.T) {
	bothModes(t, func(t *testing.T, mode string) {
		f := startFleet(t, 1, 2, acme(hourAndMonth))
		a := f.proxies[0]
		f.expect(a, key("k1"), "200 4/5", "200 3/5", "200 2/5", "200 1/5")
		require.NoError(t, a.Edit(acme(hourAndMonth, inFleet(mode, ""))))
		f.expect(a, key("k1"), "200 0/5", "429 0/5")
		f.recover()
		assert.Equal(t, 5, f.used("acme", "", hourCounter))
		assert.Equal(t, 5, f.acmesMonth())
		f.expect(f.addProxy(1, 0, acme(hourAndMonth, inFleet("exact", ""))), key("k1"), "429 0/5")
	})
}

func TestEachProxyThatJoinsAFleetBringsItsIdleAccountsUsageOnce(t *testing.T) {
	f := startFleet(t, 1, 2, acme(`{"hour": 10, "month": 100}`))
	f.addProxy(2, -48*time.Hour, acme(`{"hour": 10, "month": 100}`))
	for _, a := range f.proxies {
		f.expect(a, key("k1"), "200 9/10", "200 8/10", "200 7/10")
	}
	for range 2 {
		for _, a := range f.proxies {
			require.NoError(t, a.Edit(acme(`{"hour": 10, "month": 100}`, inFleet("exact", ""))))
		}
		f.recover()
		assert.Equal(t, 6, f.used("acme", "", hourCounter))
		assert.Equal(t, 6, f.acmesMonth())
	}
}

func TestAnEditThatTurnsFleetOffKeepsTheUsageLastHeard(t *testing.T) {
	f := startFleet(t, 2, 1, acme(`{"hour": 10}`, inFleet("exact", "")))
	f.expect(f.proxies[0], key("k1"), "200 9/10", "200 8/10")
	f.expect(f.proxies[1], key("k1"), "200 7/10")
	require.NoError(t, f.proxies[1].Edit(acme(`{"hour": 10}`)))
	f.expect(f.proxies[1], key("k1"), "200 6/10")
}

func TestUsageFromWhileFleetWasOffReachesTheStore(t *testing.T) {
	bothModes(t, func(t *testing.T, mode string) {
		f := startFleet(t, 1, 2, acme(hourAndMonth, inFleet(mode, "")))
		a := f.proxies[0]
		for round, want := range []string{"200 3/5", "200 1/5"} {
			f.expect(a, key("k1"), "200")
			f.recover()
			require.NoError(t, a.Edit(acme(hourAndMonth)))
			f.expect(a, key("k1"), want)
			require.NoError(t, a.Edit(acme(hourAndMonth, inFleet(mode, ""))))
			f.recover()
			assert.Equal(t, 2*round+2, f.acmesMonth())
		}
		f.expect(a, key("k1"), "200 0/5", "429 0/5")
	})
}

func TestWhatADrainingConfigChargesAfterFleetIsOnReachesTheStore(t *testing.T) {
	bothModes(t, func(t *testing.T, mode string) {
		const plan = `{"hour": 10, "month": 100}`
		unlisted := `"unlisted_keys": "p"`
		f := startFleet(t, 1, 2, acme(plan, unlisted))
		old := f.proxies[0]
		f.expect(old, key("k1"), "200 9/10")
		edited := &api{old.Proxy, old.Load(acme(plan, unlisted, inFleet(mode, ""))), t}
		f.clock.Advance(time.Minute)

		f.expect(old, key("k1"), "200 8/10", "200 7/10")
		f.expect(edited, key("k1"), "200 6/10", "200 5/10")
		f.recover()
		assert.Equal(t, 5, f.acmesMonth(), "at the caller's next request")

		f.expect(old, key("k1"), "200 4/10")
		f.expect(old, key("newcomer"), "200 9/10")
		require.NoError(t, old.Edit(acme(plan, unlisted, inFleet(mode, ""))))
		f.clock.Advance(20 * time.Second)
		assert.Equal(t, 6, f.acmesMonth())
		f.expect(f.addProxy(1, 0, acme(plan, unlisted, inFleet("exact", ""))), key("newcomer"), "200 8/10")
	})
}
