package flow

import "time"

// CallCounts account for an operator's calls to other systems.
type CallCounts struct {
	Finished, Failed int64
	Took             time.Duration
}

// Add adds other to c.
func (c *CallCounts) Add(other CallCounts) {
	c.Finished, c.Failed, c.Took = c.Finished+other.Finished, c.Failed+other.Failed, c.Took+other.Took
}

// A CallLog is how an operator's calls are going.
type CallLog struct {
	// CallCounts are since the status last took them.
	CallCounts
	InFlight int
	// Since is the wall time from which the calls in flight have had no reply.
	Since int64
	// Trouble is the operator's warning about its latest reply.
	Trouble error
}

// Begin notes a call that starts.
func (c *CallLog) Begin(now int64) {
	if c.InFlight++; c.InFlight == 1 {
		c.Since = now
	}
}

// End notes a reply, before the operator sees it.
func (c *CallLog) End(now int64, took time.Duration) {
	c.Add(CallCounts{Finished: 1, Took: took})
	c.InFlight, c.Since, c.Trouble = c.InFlight-1, now, nil
}

// Fail notes trouble that the operator waits out.
func (c *CallLog) Fail(err error) { c.Failed, c.Trouble = c.Failed+1, err }
