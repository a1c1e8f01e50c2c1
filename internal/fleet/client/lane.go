package client

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"planlimit/internal/fleet/wire"
)

// lane carries one call at a time. See wire.CallID.
type lane struct {
	id   wire.CallID
	body []byte
	// lineCounts has an entry for each item of the call.
	lineCounts []int
	// batch is the call's operations, unless it is a report.
	batch []waiting

	sent, overdue int64
	// finish runs once for each call. Without an error, the client's reply is the call's.
	finish func(err error)
}

func (c *Client) takeLane(cancels []wire.CallID) *lane {
	var l *lane
	if last := len(c.idleLanes) - 1; last >= 0 {
		l, c.idleLanes = c.idleLanes[last], c.idleLanes[:last]
	} else {
		l = &lane{id: wire.CallID{Lane: randomID()}}
	}
	l.id.Seq++
	l.body, l.lineCounts = wire.AppendCall(l.body[:0], l.id, c.name, cancels), l.lineCounts[:0]
	return l
}

// overdueMargin is how long after its timeout a call is taken to have ended with its root context.
const overdueMargin = 5 * TickMillis

var errOrphaned = errors.New("the call was never answered")

// post sends the lane's call. finish may run before post returns.
func (c *Client) post(root Root, l *lane, timeoutMillis int, finish func(err error)) {
	c.Stats.Calls++
	l.sent, l.finish = c.vm.Monotonic(), finish
	l.overdue = l.sent + int64(timeoutMillis) + overdueMargin
	c.busyLanes = append(c.busyLanes, l)
	err := root.Post(c.target, l.body, timeoutMillis, func(status int, body []byte) {
		// A lane that failed is never used again, so this can't be another call's.
		if l.finish != nil {
			c.end(l, c.readReply(l, status, body))
		}
	})
	if err != nil {
		c.end(l, errors.New("the cluster "+strconv.Quote(c.target.Cluster)+" is unknown, has no endpoints or is overloaded"))
	}
}

func (c *Client) readReply(l *lane, status int, body []byte) error {
	const longestReason = 300
	if status == 0 {
		return errors.New("the connection to the service broke")
	}
	if status != 200 {
		if status/100 == 4 {
			c.Stats.Rejected++
		}
		reason := strings.TrimSpace(string(body[:min(len(body), longestReason)]))
		return errors.New("status " + strconv.Itoa(status) + ", " + strconv.Quote(reason))
	}
	c.message = append(c.message[:0], body...)
	if err := c.reply.Decode(c.message, l.lineCounts); err != nil {
		c.Stats.Rejected++
		return err
	}
	c.learnTime(c.reply.Now, l.sent)
	return nil
}

func (c *Client) end(l *lane, err error) {
	finish := l.finish
	at := slices.Index(c.busyLanes, l)
	l.finish, c.busyLanes = nil, slices.Delete(c.busyLanes, at, at+1)
	if err == nil {
		c.lastHeard = c.vm.Monotonic()
	} else {
		c.Stats.Errors++
		if len(l.lineCounts) > 0 {
			// The roster must know before the call's work is done again, in case this VM ends first.
			c.failed = append(c.failed, l.id)
			c.share(c.joined)
		}
		// A config edit orphans a call, and says nothing of the service.
		if !errors.Is(err, errOrphaned) {
			c.markDown(err)
		}
	}
	finish(err)
	clear(l.batch)
	if l.batch = l.batch[:0]; err == nil {
		c.idleLanes = append(c.idleLanes, l)
	}
}

func (c *Client) failOverdue(now int64) {
	for _, l := range slices.Backward(c.busyLanes) {
		if now > l.overdue {
			c.end(l, errOrphaned)
		}
	}
}
