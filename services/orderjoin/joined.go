package main

import (
	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/processors"
)

// A joinedLine is a record of orderjoin.joined.
type joinedLine struct {
	Op cdc.Op `json:"op"`
	// Source is where the order came from: "window", "lookup" or "missing".
	Source string `json:"source"`
	Late   bool   `json:"late"`
	Detail line   `json:"detail"`
	Order  *order `json:"order"`
}

// A lateLine is a record of orderjoin.late.
type lateLine struct {
	Op     cdc.Op `json:"op"`
	Reason string `json:"reason"`
	Detail line   `json:"detail"`
}

func lateBecause(reason string) func(orderID, lineChange) lateLine {
	return func(_ orderID, c lineChange) lateLine { return lateLine{c.Op, reason, c.Line} }
}

func joinedInWindow(_ orderID, j processors.Joined[lineChange, orderVersion]) joinedLine {
	return joinedLine{Op: j.Left.Op, Source: "window", Detail: j.Left.Line, Order: new(j.Right.Order)}
}

func joinedByLookup(_ orderID, j processors.Joined[lateLine, order]) joinedLine {
	joined := joinedLine{Op: j.Left.Op, Source: "missing", Late: j.Left.Reason == processors.ReasonLate, Detail: j.Left.Detail}
	if j.Matched {
		joined.Source, joined.Order = "lookup", new(j.Right)
	}
	return joined
}
