package processors

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-go/millrace/topology"
)

const (
	callTimeout = 2 * time.Minute
	// The pause after a failed call, in milliseconds, doubles between these.
	minCallPause, maxCallPause = 50, 2000
)

// A caller makes a task's calls to another system, one at a time, and pauses after a failure.
type caller struct {
	ctx *topology.Context
	// trouble opens the warning about a failed call.
	trouble        string
	inFlight       bool
	pause, pauseTo int64
}

func (c *caller) ready() bool { return !c.inFlight && c.ctx.Now() >= c.pauseTo }

// start runs call beside the task and, if it succeeds, then runs succeeded in the task.
func (c *caller) start(call func(context.Context) error, succeeded func()) {
	c.inFlight = true
	c.ctx.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err := call(ctx)
		return func() {
			c.inFlight = false
			switch {
			case err == nil:
				c.pause = 0
				succeeded()
			case topology.Stops(err):
				c.ctx.Fail(err)
			default:
				c.ctx.Warn(fmt.Errorf("%s: %w", c.trouble, err))
				c.pause = min(max(2*c.pause, minCallPause), maxCallPause)
				c.pauseTo = c.ctx.Now() + c.pause
			}
		}
	})
}
