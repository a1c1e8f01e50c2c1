//go:build wasip1

package main

import (
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"

	"planlimit/internal/classify"
	"planlimit/internal/limiter"
	"planlimit/internal/reply"
	"planlimit/plans"
)

const requestsPerYield = 64

var requestCount uint32

// stream is one request and its response.
type stream struct {
	types.DefaultHttpContext

	plugin *plugin
	// result is nil once the response has nothing more to learn from it.
	result *classify.Result
	id     uint32
	// charged says that the result's ticket is a receipt; decided, that it has an answer at all.
	charged, decided bool
}

func (s *stream) OnHttpRequestHeaders(_ int, endOfStream bool) types.Action { //nolint:revive // The SDK's name.
	resetScratch()
	if requestCount++; requestCount%requestsPerYield == 0 {
		yieldToCollector()
	}
	p, r := s.plugin, s.plugin.takeResult()
	s.result, p.request = r, hostRequest{hasBody: !endOfStream}
	p.classifier.Classify(&p.request, r)
	p.metrics.countClassified(r)
	switch r.Outcome {
	case classify.Counted:
		return s.perform(limiter.Admit)
	case classify.Rejected:
		return s.reject()
	case classify.Preflight:
		return s.passPreflight()
	case classify.Usage, classify.AdminUsage, classify.AdminReset:
		return s.serve()
	case classify.Unlimited:
		p.metrics.plans[r.Plan.Index].allowed.pending++
		s.log(verdictUnlimited)
	case classify.Exempt:
		s.log(verdictExempt)
	}
	return s.pass()
}

// pass lets an uncounted request go on. Its result stays only to hide the route's cost header.
func (s *stream) pass() types.Action {
	if s.costHeader() == "" {
		s.release()
	}
	return types.ActionContinue
}

func (s *stream) reject() types.Action {
	problem := s.result.Problem
	if problem.Status == 401 {
		s.plugin.metrics.unidentified.pending++
		s.log(verdictUnidentified)
	} else {
		s.plugin.metrics.invalid.pending++
		s.log(verdictInvalid)
	}
	if s.result.Mode != plans.Enforce && !problem.Admin {
		return s.pass()
	}
	return s.answer(s.plugin.writer.Problem(problem))
}

// serve starts on a request that the filter answers itself, free of charge.
func (s *stream) serve() types.Action {
	r := s.result
	s.log(verdictExempt)
	switch {
	case r.Outcome == classify.AdminReset:
		return s.perform(limiter.Reset)
	case r.Outcome == classify.Usage && r.Mode == plans.Shadow:
		return s.pass()
	case len(r.Ticket.Lines) == 0:
		return s.performed(limiter.Usage, nil)
	default:
		return s.perform(limiter.Usage)
	}
}

func (s *stream) perform(op limiter.Op) types.Action {
	return s.performed(op, s.plugin.limiter.Perform(op, &s.result.Ticket))
}

// performed goes on once an operation is over.
func (s *stream) performed(op limiter.Op, err error) types.Action {
	p, r := s.plugin, s.result
	p.check(err)
	switch {
	case op == limiter.Settle:
		return s.settled(err)
	case err != nil:
		if s.log(verdictError); op == limiter.Admit && r.Mode != plans.Enforce {
			return s.pass()
		}
		return s.answer(p.writer.Unavailable())
	case op == limiter.Admit:
		return s.enforce()
	case op == limiter.Usage:
		return s.answer(p.writer.Usage(p.accountOf(r), r.Plan, &r.Ticket, r.Outcome == classify.Usage))
	default:
		return s.answer(p.writer.Done())
	}
}

func (s *stream) enforce() types.Action {
	p, r := s.plugin, s.result
	s.decided, s.charged = true, r.Ticket.Verdict == limiter.Admitted
	p.metrics.countDecided(r)
	switch {
	case s.charged:
		s.log(verdictAllowed)
	case r.Mode != plans.Enforce:
		s.log(verdictWouldRefuse)
	default:
		s.log(verdictRefused)
		return s.answer(p.writer.Refusal(&r.Ticket, r.Plan, r.Ticket.Now))
	}
	return types.ActionContinue
}

func (s *stream) answer(r *reply.Reply) types.Action {
	s.plugin.check(proxywasm.SendHttpResponse(uint32(r.Status), r.Headers, r.Body, r.GRPCStatus()))
	s.release()
	return types.ActionPause
}

func (s *stream) release() {
	s.plugin.returnResult(s.result)
	s.result = nil
}

func (s *stream) log(verdict string) {
	if log := s.plugin.accessLog; log != nil {
		log.write(s, verdict)
	}
}
