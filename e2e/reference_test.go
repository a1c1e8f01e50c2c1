package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"planlimit/e2e/harness"
)

// spendMinute uses up a demo account's minute with its two keys in turn, and returns the refusal that follows.
func spendMinute(t *testing.T, site *harness.Site, plan string, limit int) harness.Answer {
	keys := []string{"x-api-key: demo-" + plan, "x-api-key: demo-" + plan + "-2"}
	for used := 1; used <= limit; used++ {
		assertCounted(t, site.Get(t, "/", keys[used%2]), 200, limit, limit-used)
	}
	assertCounted(t, site.Get(t, "/", keys[0]), 429, limit, 0)
	refusal := site.Get(t, "/", keys[1])
	assertCounted(t, refusal, 429, limit, 0)
	return refusal
}

func assertMinuteRefusal(t *testing.T, answer harness.Answer, reset, start time.Time) {
	t.Helper()
	assertOwnReply(t, answer)
	assertWaitsOut(t, answer, time.Minute, start)
	assert.WithinRange(t, reset, start.Add(time.Minute-time.Millisecond), time.Now().Add(time.Minute+time.Second))
}

func assertPerMinuteRefusal(t *testing.T, answer harness.Answer, start time.Time) {
	t.Helper()
	reset, err := time.Parse("2006-01-02T15:04:05Z", answer.Reset())
	require.NoError(t, err)
	assertMinuteRefusal(t, answer, reset, start)
	assert.JSONEq(t, fmt.Sprintf(`{"error":"rate_limit_exceeded","errorDescription":"Rate limit exceeded. Try again at %s","retryAfter":%s}`,
		answer.Reset(), answer.RetryAfter()), answer.Body)
}

func TestPerMinuteAPI(t *testing.T) {
	withConfig(t, example(t, "per-minute"), func(t *testing.T, site *harness.Site) {
		for plan, limit := range map[string]int{"free": 10, "starter": 30, "growth": 100, "scale": 250} {
			start := time.Now()
			assertPerMinuteRefusal(t, spendMinute(t, site, plan, limit), start)
		}
		assert.Len(t, site.Arrivals(), 10+30+100+250)
	})
}

func TestMultiWindowAPI(t *testing.T) {
	withConfig(t, example(t, "multi-window"), func(t *testing.T, site *harness.Site) {
		for plan, limit := range map[string]int{"free": 10, "pro": 60, "team": 120, "enterprise": 600} {
			start := time.Now()
			refusal := spendMinute(t, site, plan, limit)
			assertMinuteRefusal(t, refusal, time.Unix(int64(number(t, refusal.Reset())), 0), start)
			assert.JSONEq(t, `{"error":"Too many requests. Please try again later."}`, refusal.Body)
		}
		assert.Len(t, site.Arrivals(), 10+60+120+600)
	})
}
