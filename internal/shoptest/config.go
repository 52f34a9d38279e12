package shoptest

import "time"

// Config describes a shop. Equal configs give equal shops. A rate is a
// probability from 0 to 1; with every rate zero, each order is inserted paid,
// together with its lines, and nothing changes afterwards.
type Config struct {
	Seed  uint64
	Lines int // exactly this many are inserted, 1 to 5 to an order

	// OrdersPerSecond is the pace of event time, from [Start]. Zero means 100.
	OrdersPerSecond int
	// Lag is the least time that counts as "long after"; the most is twice
	// that. Keep it above the window plus its delay. Zero means 15 seconds.
	Lag time.Duration

	// Rates per order. A later change comes within a second as often as long after.
	MySQLOnlyOrders float64 // in the table, but never sent and never changed; their lines are sent
	UnpaidOrders    float64 // never paid
	PaidLaterOrders float64 // of the others: inserted unpaid, then paid
	RefundedOrders  float64 // of the paid ones
	DeletedOrders   float64 // their lines stay

	// Rates per line.
	LateLines    float64 // sent long after their create_time; near the end no newer rows may overtake them
	StrayLines   float64 // created long after their order, so in another window
	OrphanLines  float64 // their order exists nowhere
	UpdatedLines float64 // money, amount or category changes, up to three times
	MovedLines   float64 // moved to an earlier order, which may be deleted or missing
	DeletedLines float64

	// Nulls is the rate of NULL in each of a line's order_id, category_id,
	// money and create_time, and an order's create_time and city.
	Nulls float64
	// Oddities is the rate of negative, zero and huge prices, and of text that needs escaping.
	Oddities float64
	// Resends is the rate, per change and rounded up, at which the capture tool
	// goes back by up to 2,048 changes and sends everything from there again.
	Resends float64
}

// Start is the create_time of every shop's first order.
var Start = time.Date(2020, time.June, 29, 19, 42, 0, 0, time.UTC)

// Bench is an ordinary shop: 2% of lines are late, a tenth of orders are paid
// later, and every order is both sent and in the final table.
func Bench(seed uint64, lines int) Config {
	return Config{Seed: seed, Lines: lines, OrdersPerSecond: 1000, LateLines: 0.02, PaidLaterOrders: 0.1}
}

// Hostile is a shop where everything happens, over at least a minute or so of
// event time however few its lines.
func Hostile(seed uint64, lines int) Config {
	return Config{
		Seed: seed, Lines: lines, OrdersPerSecond: min(1+lines/200, 100),
		MySQLOnlyOrders: 0.02, UnpaidOrders: 0.1, PaidLaterOrders: 0.3, RefundedOrders: 0.1, DeletedOrders: 0.03,
		LateLines: 0.05, StrayLines: 0.03, OrphanLines: 0.01, UpdatedLines: 0.1, MovedLines: 0.03, DeletedLines: 0.04,
		Nulls: 0.01, Oddities: 0.02, Resends: 0.0004,
	}
}
