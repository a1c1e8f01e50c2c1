//go:build wasip1

package main

import (
	"strconv"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"

	"planlimit/plans"
)

const (
	verdictAllowed      = "allowed"
	verdictRefused      = "refused"
	verdictWouldRefuse  = "would_refuse"
	verdictUnlimited    = "unlimited"
	verdictExempt       = "exempt"
	verdictUnidentified = "unidentified"
	verdictInvalid      = "invalid"
	verdictError        = "error"
)

// accessLog holds the paths of the filter state that Envoy's access log can print.
type accessLog struct{ account, plan, verdict, cost, window []string }

func newAccessLog(policy *plans.Policy) *accessLog {
	if policy.AccessLog == "" {
		return nil
	}
	field := func(name string) []string { return []string{policy.AccessLog + "." + name} }
	return &accessLog{field("account"), field("plan"), field("verdict"), field("cost"), field("window")}
}

// write runs when the request is decided, since a client may leave before any response, and again after a correction.
func (l *accessLog) write(s *stream, verdict string) {
	p, r := s.plugin, &s.result
	p.check(proxywasm.SetProperty(l.verdict, asBytes(verdict)))
	if r.Plan == nil {
		return
	}
	p.check(proxywasm.SetProperty(l.account, p.accountOf(r)))
	p.check(proxywasm.SetProperty(l.plan, asBytes(r.Plan.Name)))
	var cost int64
	if verdict == verdictAllowed || verdict == verdictUnlimited {
		cost = r.Cost
	}
	p.check(proxywasm.SetProperty(l.cost, asBytes(strconv.FormatInt(cost, 10))))
	if s.decided {
		p.check(proxywasm.SetProperty(l.window, asBytes(r.Ticket.Lines[r.Ticket.Binding].Label)))
	}
}
