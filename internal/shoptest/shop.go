// Package shoptest generates a shop for tests and benchmarks: the changes that
// a capture tool would send, the tables they leave, and the results to expect.
//
// It imports no other Millrace package, so a fault in one cannot hide in the
// expected results. Times are wall-clock times in UTC.
package shoptest

import (
	"database/sql"
	"slices"
	"strconv"
	"time"
)

// Table is the name of a table, and of the topic that carries its changes.
type Table string

// The shop's tables.
const (
	OrderTable Table = "ordermain"
	LineTable  Table = "orderdetail"
)

// Op is what a change does to its row.
type Op string

// The operations, spelled as on orderjoin's output.
const (
	Insert Op = "insert"
	Update Op = "update"
	Delete Op = "delete"
)

// The values of [Order.Status].
const (
	Unpaid   = 0
	Paid     = 1
	Refunded = 2
)

// Cents is an amount of money.
type Cents int64

// String gives two decimal places, as MySQL does: "-0.05".
func (c Cents) String() string { return string(c.appendText(nil)) }

func (c Cents) appendText(b []byte) []byte {
	if c < 0 {
		b, c = append(b, '-'), -c
	}
	b = strconv.AppendInt(b, int64(c/100), 10)
	return append(b, '.', '0'+byte(c/10%10), '0'+byte(c%10))
}

// Order is one version of a row of ordermain.
type Order struct {
	ID         int64
	CreateTime time.Time // zero is NULL
	Total      Cents     // of the lines it was created with
	Status     int
	UpdateTime time.Time
	Province   string
	City       sql.Null[string]
}

// Line is one version of a row of orderdetail.
type Line struct {
	ID         int64
	OrderID    sql.Null[int64]
	Category   sql.Null[int64]
	SKU        int64
	Money      sql.Null[Cents]
	Amount     int64
	CreateTime time.Time // zero is NULL
	UpdateTime time.Time
}

// Change is one change to one row. Only the pointers for its table are set.
// Rows are shared between changes, and must not be modified.
type Change struct {
	Table  Table
	Op     Op
	Time   time.Time // when MySQL made it
	Resent bool      // the same change was sent earlier

	Order, OrderBefore *Order // a delete has the row as it was; only an update has a before
	Line, LineBefore   *Line

	binlog position
}

// position is where a change lies in the binlog. A resent change keeps it.
type position struct {
	index, transaction, offset int32
	commits                    bool
}

// ID returns the primary key of the changed row.
func (c *Change) ID() int64 {
	if c.Table == OrderTable {
		return c.Order.ID
	}
	return c.Line.ID
}

// Partition places the change among n partitions by its primary key: a row's
// changes share a partition, and an order and its lines part ways.
func (c *Change) Partition(n int) int32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	hash := uint64(c.ID()) * goldenRatio
	hash = (hash ^ hash>>32) * goldenRatio
	return int32(hash >> 32 % uint64(n))
}

// Shop is a history of changes and the tables that it leaves.
type Shop struct {
	Changes []Change // in the order sent, resends included
	Orders  []*Order // the final ordermain by id, with the orders that were never sent
	Lines   []*Line  // the final orderdetail by id
}

// LineChanges returns the changes sent for each line id, in order, resends included.
func (s *Shop) LineChanges() map[int64][]*Change {
	changes := make(map[int64][]*Change, len(s.Lines))
	for i := range s.Changes {
		if c := &s.Changes[i]; c.Table == LineTable {
			changes[c.ID()] = append(changes[c.ID()], c)
		}
	}
	return changes
}

// Revenue sums money * amount over the final lines of the orders whose final
// status is in paid. Keys and values are spelled as on orderjoin.revenue, such
// as "2" or "null", and "514.96". A category whose sum is zero is left out.
func (s *Shop) Revenue(paid ...int) map[string]string {
	isPaid := make(map[int64]bool, len(s.Orders))
	for _, order := range s.Orders {
		isPaid[order.ID] = slices.Contains(paid, order.Status)
	}
	sums := map[sql.Null[int64]]Cents{}
	for _, line := range s.Lines {
		if line.OrderID.Valid && isPaid[line.OrderID.V] && line.Money.Valid {
			sums[line.Category] += line.Money.V * Cents(line.Amount)
		}
	}
	revenue := map[string]string{}
	for category, sum := range sums {
		key := "null"
		if category.Valid {
			key = strconv.FormatInt(category.V, 10)
		}
		if sum != 0 {
			revenue[key] = sum.String()
		}
	}
	return revenue
}
