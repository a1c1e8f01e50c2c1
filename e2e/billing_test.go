package e2e_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"planlimit/e2e/harness"
)

// row is a window of a usage report, without its reset time.
type row struct {
	Scope, Window          string
	Limit, Used, Remaining int
}

func assertUsage(t *testing.T, answer harness.Answer, account, plan string, rows ...row) {
	t.Helper()
	require.Equal(t, http.StatusOK, answer.Status, answer.Body)
	assertOwnReply(t, answer)
	var report struct {
		Account, Plan string
		Windows       []row
	}
	require.NoError(t, json.Unmarshal([]byte(answer.Body), &report))
	assert.Equal(t, account, report.Account)
	assert.Equal(t, plan, report.Plan)
	assert.ElementsMatch(t, rows, report.Windows)
}

func TestListedStatusesGiveTheCostBack(t *testing.T) {
	withConfig(t, acme(`{"hour": 3}`, `"refund": ["5xx", 404]`), func(t *testing.T, site *harness.Site) {
		assertCounted(t, site.Get(t, "/", k1), 200, 3, 2)
		assertCounted(t, site.Get(t, "/", k1, "answer-status: 502"), 502, 3, 2)
		assertCounted(t, site.Get(t, "/", k1, "answer-status: 404"), 404, 3, 2)
		assertCounted(t, site.Get(t, "/", k1, "answer-status: 400"), 400, 3, 1)
		site.AwaitMetric(t, "basic.refunds", 2)
	})
}

func TestTheFiltersOwn429IsNotRefunded(t *testing.T) {
	withConfig(t, acme(`{"hour": 2}`, `"refund": ["4xx"]`), func(t *testing.T, site *harness.Site) {
		assert.Equal(t, 2, admitted(t, site, 10, k1))
	})
}

func TestRacingRefundsLeaveNothingBehind(t *testing.T) {
	withConfig(t, acme(`{"hour": 100, "day": 1000, "per_key": {"hour": 90}}`, `"refund": ["5xx"]`, `"usage_path": "/usage"`), func(t *testing.T, site *harness.Site) {
		assert.Equal(t, 5, admitted(t, site, 5, k1))
		failures := harness.Race(t, harness.Request{Headers: []string{k1, "answer-status: 500"}}, 500, 32, site.Client)
		assert.Equal(t, map[int]int{500: 500}, harness.CountStatuses(failures))
		assertUsage(t, site.Get(t, "/usage", k1), "acme", "basic",
			row{Window: "hour", Limit: 100, Used: 5, Remaining: 95},
			row{Window: "day", Limit: 1000, Used: 5, Remaining: 995},
			row{Scope: "per_key", Window: "hour", Limit: 90, Used: 5, Remaining: 85})
	})
}

func TestTheCostHeaderLowersTheCostAndIsRemoved(t *testing.T) {
	withConfig(t, acme(`{"hour": 100}`, `"routes": [{"prefix": "/render", "cost": 10, "cost_header": "X-Cost"}]`), func(t *testing.T, site *harness.Site) {
		remaining := 100
		for _, step := range []struct {
			header string
			cost   int
		}{
			{"answer-header: x-cost: 3", 3},
			{"answer-header: x-cost: 0", 0},
			{"answer-header: x-cost: 25", 10},
			{"answer-header: x-cost: -4", 10},
			{"answer-header: x-cost: cheap", 10},
			{"x-cost: 1", 10},
		} {
			remaining -= step.cost
			answer := site.Get(t, "/render", k1, step.header)
			assertCounted(t, answer, 200, 100, remaining)
			assert.NotContains(t, answer.Header, "X-Cost")
		}
	})
}

func TestAMeterLimitsItsRoutesAlone(t *testing.T) {
	config := acme(`{"hour": 10, "meters": {"search": {"hour": 1}}}`, `"routes": [{"prefix": "/search", "meters": {"search": 1}}]`, `"usage_path": "/usage"`)
	withConfig(t, config, func(t *testing.T, site *harness.Site) {
		assertCounted(t, site.Get(t, "/search", k1), 200, 1, 0)
		assertCounted(t, site.Get(t, "/search", k2), 429, 1, 0)
		assertCounted(t, site.Get(t, "/", k1), 200, 10, 8)
		assertUsage(t, site.Get(t, "/usage", k1), "acme", "basic",
			row{Window: "hour", Limit: 10, Used: 2, Remaining: 8}, row{Scope: "meter:search", Window: "hour", Limit: 1, Used: 1})
		site.AwaitMetric(t, "basic.meter_search_hour.refused", 1)
	})
}

func TestUsageIsFreeToReadEvenWhenSpent(t *testing.T) {
	withConfig(t, acme(`{"hour": 2}`, `"usage_path": "/usage"`), func(t *testing.T, site *harness.Site) {
		assertUsage(t, site.Get(t, "/usage", k1), "acme", "basic", row{Window: "hour", Limit: 2, Remaining: 2})
		assert.Equal(t, 2, admitted(t, site, 3, k1))
		assertUsage(t, site.Get(t, "/usage", k2), "acme", "basic", row{Window: "hour", Limit: 2, Used: 2})
		assertUncounted(t, site.Get(t, "/usage"), 401)
		assert.Len(t, site.Arrivals(), 2)
	})
}

func TestAdminReadsAndResetsAnAccount(t *testing.T) {
	const token, path = "Authorization: Bearer the-admin-token-of-the-tests", "/_planlimit/accounts/%C3%84%20%22b%2Fc%22"
	config := fmt.Sprintf(`{
		"plans": {"basic": {"hour": 5, "per_key": {"hour": 2}}},
		"accounts": {"Ä \"b/c\"": {"plan": "basic", "keys": ["k1"]}},
		"admin": {"path": "/_planlimit", "token": "sha256:%x"}
	}`, sha256.Sum256([]byte("the-admin-token-of-the-tests")))
	withConfig(t, config, func(t *testing.T, site *harness.Site) {
		assert.Equal(t, 2, admitted(t, site, 3, k1))
		for _, headers := range [][]string{nil, {k1}, {"Authorization: Bearer k1"}, {token + "x"}} {
			assertUncounted(t, site.Do(t, harness.Request{Method: http.MethodDelete, Target: path, Headers: headers}), 401)
		}
		assertUsage(t, site.Get(t, path, token), `Ä "b/c"`, "basic", row{Window: "hour", Limit: 5, Used: 2, Remaining: 3})

		assertUncounted(t, site.Do(t, harness.Request{Method: http.MethodDelete, Target: path, Headers: []string{token}}), 204)
		assertUsage(t, site.Get(t, path, token), `Ä "b/c"`, "basic", row{Window: "hour", Limit: 5, Remaining: 5})
		assert.Equal(t, 2, admitted(t, site, 3, k1), "the reset voids the key's own usage too")
		assert.Len(t, site.Arrivals(), 4)
	})
}
