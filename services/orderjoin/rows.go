package main

import (
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
)

// An orderID is NULL for a line that belongs to no order.
type orderID = cdc.Null[cdc.ID]

// An order is a row of ordermain.
type order struct {
	ID         cdc.ID                    `json:"oid" cdc:"oid,key"`
	CreateTime cdc.DateTime              `json:"create_time"`
	TotalMoney cdc.Null[decimal.Decimal] `json:"total_money"`
	Status     cdc.Null[int64]           `json:"status" cdc:"status,required"`
	UpdateTime cdc.DateTime              `json:"update_time"`
	Province   cdc.Null[string]          `json:"province"`
	City       cdc.Null[string]          `json:"city"`
}

func (o order) key() orderID { return cdc.NotNull(o.ID) }

// A line is a row of orderdetail.
type line struct {
	ID         cdc.ID                    `json:"id" cdc:"id,key"`
	OrderID    orderID                   `json:"order_id" cdc:"order_id,required"`
	CategoryID cdc.Null[cdc.ID]          `json:"category_id" cdc:"category_id,required"`
	SKU        cdc.Null[cdc.ID]          `json:"sku"`
	Money      cdc.Null[decimal.Decimal] `json:"money" cdc:"money,required"`
	Amount     cdc.Null[int64]           `json:"amount" cdc:"amount,required"`
	CreateTime cdc.DateTime              `json:"create_time"`
	UpdateTime cdc.DateTime              `json:"update_time"`
}

func orderTime(c cdc.Change[order]) time.Time { return c.Row.CreateTime.Time() }
func lineTime(c cdc.Change[line]) time.Time   { return c.Row.CreateTime.Time() }

// An orderVersion is an order as one change left it.
type orderVersion struct {
	Order   order
	Deleted bool
}

func (v orderVersion) key() orderID  { return v.Order.key() }
func (v orderVersion) deleted() bool { return v.Deleted }

// orderVersions takes a change of primary key for a delete and an insert.
func orderVersions(_ struct{}, c cdc.Change[order], emit func(orderVersion)) error {
	if c.HasBefore && c.Before.ID != c.Row.ID {
		emit(orderVersion{c.Before, true})
	}
	emit(orderVersion{c.Row, c.Op == cdc.Delete})
	return nil
}

// A lineChange is a change to a line, as its order sees it.
type lineChange struct {
	Op   cdc.Op
	Line line
	// Departure marks the extra delete that takes a moved line out of its old order's revenue.
	Departure bool
}

func (c lineChange) key() orderID { return c.Line.OrderID }

func isShown(_ orderID, c lineChange) bool { return !c.Departure }

func lineChanges(_ struct{}, c cdc.Change[line], emit func(lineChange)) error {
	if c.KeyOnly {
		return nil // its order is not known; see history
	}
	if c.HasBefore && (c.Before.OrderID != c.Row.OrderID || c.Before.ID != c.Row.ID) {
		emit(lineChange{cdc.Delete, c.Before, true})
	}
	emit(lineChange{Op: c.Op, Line: c.Row})
	return nil
}
