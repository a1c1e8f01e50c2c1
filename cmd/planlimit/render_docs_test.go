package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDocsOfAConfigWithEverything(t *testing.T) {
	assert.Equal(t, readText(t, "testdata/docs/rate-limits.md"),
		mustRender(t, "testdata/docs/plans.json", "docs", "--plans", "free,pro,partner").stdout)
}

func TestDocsOfTheReferenceAPIs(t *testing.T) {
	perMinute := mustRender(t, "../../plans/examples/per-minute.json", "docs").stdout
	assert.Contains(t, perMinute, "| free | 10 |\n| starter | 30 |\n| growth | 100 |\n| scale | 250 |\n")
	assert.Contains(t, perMinute, "x-ratelimit-reset: 2025-01-10T12:34:56Z\nretry-after: 45\n")
	assert.Contains(t, perMinute,
		`{"error":"rate_limit_exceeded","errorDescription":"Rate limit exceeded. Try again at 2025-01-10T12:34:56Z","retryAfter":45}`)
	assert.NotContains(t, perMinute, "month")

	multiWindow := mustRender(t, "../../plans/examples/multi-window.json", "docs").stdout
	assert.Contains(t, multiWindow, "| Plan | Per minute | Per hour | Per day | Per month |\n")
	assert.Contains(t, multiWindow, "| enterprise | 600 | 10,000 | 100,000 | 1,000,000 |\n")
	assert.Contains(t, multiWindow, "x-ratelimit-reset: 1736512496\n")
}

func TestDocsPromiseNo429WhereNothingIsLimited(t *testing.T) {
	page := mustRender(t, tempConfig(t, `{"plans": {"all": "unlimited"}, "anonymous": "all"}`), "docs").stdout
	assert.Contains(t, page, "Requests are not limited.")
	assert.NotContains(t, page, "429")
}

func TestUsersTextStaysTextInDocs(t *testing.T) {
	page := mustRender(t, tempConfig(t, `{
		"plans": {"a|b <script>\n# [x](y) *z* _w_ snake_case {{v}}": {"minute": 1}},
		"verified": {"account": {"jwt": "sub"}, "plan": {"jwt": "plan"}},
		"routes": [{"path": "/a|b`+"`"+`<i>", "cost": 0}]
	}`), "docs").stdout
	assert.Contains(t, page, `| a\|b \<script\> \# \[x\](y) \*z\* \_w\_ snake_case \{\{v\}\} | 1 |`)
	assert.Contains(t, page, "| /a\\|b\\`\\<i\\> | 0 |")
}
