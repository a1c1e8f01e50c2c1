package client

import (
	"planlimit/internal/ledger"
	"planlimit/internal/limiter"
	"planlimit/plans"
)

// An edit that turns `fleet` on must keep usage. Records from before it have no note, and all that they
// hold becomes unreported charges: when a sweep finds them, or their caller comes back sooner.

// inherit does that for a caller's records. It reports whether the store has yet to hear of them,
// in which case only the mirror can decide.
func (c *Client) inherit(caller *limiter.Caller) bool {
	account := accountOf(caller)
	unheard := c.inheritRecord(&account)
	return caller.HasKey && c.inheritRecord(caller) || unheard
}

// inheritRecord sets a billing day of 0 to the record's own.
func (c *Client) inheritRecord(record *limiter.Caller) (unheard bool) {
	now, n := c.Now(), &c.note
	c.edit(record, now, func() bool {
		unheard = n.heardAt == 0 && len(n.unreported) > 0
		if !c.slot.Exists() || len(c.slot.Note) > 0 || c.slot.Load(now) != nil {
			return false
		}
		if record.BillingDay == 0 {
			record.BillingDay = uint8(c.slot.Record.BillingDay())
		}
		// These stamps are by the proxy's own clock.
		c.slot.Record.Charges(now-c.moved, func(counter plans.Counter, stamp, amount int64) {
			n.unreported = append(n.unreported, limiter.Change{Counter: counter, Stamp: stamp + c.moved, Delta: amount})
		})
		c.list(*record)
		n.owner, n.record, unheard = c.id, *record, len(n.unreported) > 0
		return true
	})
	return unheard
}

// collectHeir notes a record without a note for the sweep to inherit. A key's record doesn't say
// whose it is, so it waits for its key.
func (c *Client) collectHeir(table ledger.Table, id plans.ID) {
	if table != ledger.Keys {
		c.heirs = append(c.heirs, limiter.Caller{Account: id, Table: table})
	}
}
