//go:build wasip1

package main

import (
	"errors"
	"math/rand/v2"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"

	"planlimit/internal/classify"
	"planlimit/internal/ledger"
	"planlimit/internal/limiter"
	"planlimit/internal/reply"
	"planlimit/plans"
)

func init() {
	proxywasm.SetPluginContext(func(uint32) types.PluginContext { return &plugin{} })
}

const (
	tickMillis = 1000
	// maxIdleResults bounds what a burst of requests leaves behind.
	maxIdleResults = 1024
)

// plugin is one config in one VM. Several live side by side while an edit drains, or where Istio
// gives two plugins one VM.
type plugin struct {
	types.DefaultPluginContext

	policy     *plans.Policy
	classifier *classify.Classifier
	limiter    *limiter.Limiter
	writer     *reply.Writer
	metrics    *metrics
	// accessLog is nil unless the config asks for it.
	accessLog *accessLog
	// enforces is whether any caller can be refused.
	enforces bool

	request hostRequest
	idle    []*classify.Result
	account []byte
	// complained keeps a fault that every request meets to one log line a tick.
	complained bool
}

// OnPluginStart also runs in a throwaway VM that sees the real shared data, so it resets nothing.
func (p *plugin) OnPluginStart(int) types.OnPluginStartStatus {
	resetScratch()
	collect()
	if err := p.start(); err != nil {
		proxywasm.LogCritical("planlimit refuses this config: " + err.Error())
		return types.OnPluginStartStatusFailed
	}
	return types.OnPluginStartStatusOK
}

func (p *plugin) start() error {
	config, err := proxywasm.GetPluginConfiguration()
	if err != nil && !errors.Is(err, types.ErrorStatusNotFound) {
		return err
	}
	if p.policy, err = plans.Parse(config); err != nil {
		return err
	}
	records, err := ledger.Open(sharedData{}, p.policy, newSecret())
	if err != nil {
		return err
	}
	p.limiter = limiter.New(records, wallClock)
	p.classifier, p.writer = classify.New(p.policy), reply.NewWriter(p.policy)
	p.metrics, p.accessLog, p.enforces = newMetrics(p.policy), newAccessLog(p.policy), enforces(p.policy)
	return proxywasm.SetTickPeriodMilliSeconds(tickMillis)
}

// newSecret draws on the runtime's ChaCha8, which the host seeds. crypto/rand would lengthen Envoy's start.
func newSecret() (secret ledger.Secret) {
	for i := range secret {
		secret[i] = byte(rand.Uint32()) //nolint:gosec // See above.
	}
	return secret
}

func enforces(policy *plans.Policy) bool {
	found := policy.Mode == plans.Enforce
	for _, plan := range policy.Plans {
		found = found || plan.Mode == plans.Enforce
	}
	for i := range policy.Accounts {
		found = found || policy.Accounts[i].Mode == plans.Enforce
	}
	return found
}

func (p *plugin) OnTick() {
	resetScratch()
	yieldToCollector()
	flushMetrics()
	p.complained = false
}

func (p *plugin) NewHttpContext(id uint32) types.HttpContext { //nolint:revive // The SDK's name.
	return &stream{plugin: p, id: id}
}

func (p *plugin) takeResult() *classify.Result {
	if last := len(p.idle) - 1; last >= 0 {
		result := p.idle[last]
		p.idle = p.idle[:last]
		return result
	}
	return &classify.Result{}
}

func (p *plugin) returnResult(result *classify.Result) {
	if len(p.idle) < maxIdleResults {
		p.idle = append(p.idle, result)
	}
}

// accountOf is good until the next call.
func (p *plugin) accountOf(result *classify.Result) []byte {
	p.account = p.classifier.AppendAccount(p.account[:0], result)
	return p.account
}

// check counts and logs an error, if there is one.
func (p *plugin) check(err error) {
	if err == nil {
		return
	}
	p.metrics.errors.pending++
	if !p.complained {
		p.complained = true
		proxywasm.LogError("planlimit " + plans.Escape(p.policy.Name) + ": " + err.Error())
	}
}
