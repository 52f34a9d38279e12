package main

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/formattest"
	"github.com/millrace-go/millrace/internal/shoptest"
)

func TestResumesFromEveryStoredFormat(t *testing.T) {
	inputs := map[string][]string{}
	for r := range shoptest.Generate(shoptest.Hostile(1, 150)).Records(shoptest.Maxwell) {
		inputs[string(r.Table)] = append(inputs[string(r.Table)], string(r.Value))
	}
	formattest.Check(t, formattest.Case{
		Name: "orderjoin", Inputs: inputs, Running: []string{"orderjoin.revenue"},
		// A category that came and went between two commits is never written.
		Volatile: regexp.MustCompile(`.*"revenue":"0.00"}`),
		Declare: shop{
			orders: cdc.Table[order]{Name: "ordermain"}, lines: cdc.Table[line]{Name: "orderdetail"},
			window: 5 * time.Second, delay: 2 * time.Second, paid: paidStatuses{shoptest.Paid},
			findOrders: func(context.Context, []orderID) (map[orderID]order, error) { return nil, nil },
		}.declare,
	})
}
