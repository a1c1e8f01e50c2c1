package client

import "planlimit/plans"

const (
	// The wait before a probe doubles with each failure, and is forgotten after a calm.
	maxProbeDelay = 1000
	calmMillis    = 5000
	// idleProbeMillis keeps an idle proxy's time right, and shows a wrong token before any request does.
	idleProbeMillis = 10_000
)

// health is whether requests may wait for the service. Times are monotonic.
type health struct {
	down bool
	// reachable says that, though down, a probe was answered: the backlog is on its way.
	reachable             bool
	lastHeard, lastFailed int64
	nextProbe, probeDelay int64
	lastProblem           string
}

func (c *Client) markDown(cause error) {
	now := c.vm.Monotonic()
	if now-c.lastFailed > calmMillis {
		c.probeDelay = 0
	}
	if !c.down || c.reachable || now >= c.nextProbe {
		c.nextProbe, c.probeDelay = now+c.probeDelay, min(max(2*c.probeDelay, TickMillis), maxProbeDelay)
	}
	c.down, c.reachable, c.lastFailed = true, false, now
	if problem := cause.Error(); problem != c.lastProblem {
		c.lastProblem = problem
		c.log(true, "a call to the fleet service failed, so on_outage applies: "+problem)
	}
}

func (c *Client) markUp() {
	if c.down {
		c.down, c.reachable, c.lastProblem = false, false, ""
		c.log(false, "the fleet service answers again, and has this worker's charges")
	}
}

func (c *Client) log(problem bool, text string) {
	c.vm.Log(problem, "planlimit "+plans.Escape(c.name)+": "+text)
}
