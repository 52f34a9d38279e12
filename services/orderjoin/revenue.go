package main

import (
	"fmt"
	"slices"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
	"github.com/millrace-go/millrace/processors"
)

type categoryID = cdc.Null[cdc.ID]

// revenue is an amount in one category: a record of orderjoin.revenue, or a part of one.
type revenue struct {
	CategoryID categoryID      `json:"category_id"`
	Revenue    decimal.Decimal `json:"revenue"`
}

func (r revenue) category() categoryID { return r.CategoryID }
func (r revenue) negated() revenue     { return revenue{r.CategoryID, r.Revenue.Neg()} }

func (r revenue) plus(other revenue) revenue {
	return revenue{r.CategoryID, r.Revenue.Add(other.Revenue)}
}

// An authority says how far a status can be trusted. A lower one never overrides a higher.
type authority uint8

const (
	_ authority = iota
	scanned
	lookedUp
	captured
)

// A fact is news about one order: its status if Authority is set, and otherwise one of its lines.
type fact struct {
	Authority authority
	Paid      bool

	LineID cdc.ID
	// Worth is NULL if the line is gone, or has no price.
	Worth cdc.Null[revenue]
	// Scanned marks a line that yields to any change.
	Scanned bool
}

// An entry is a line in the ledger. It outlives the line, so that a scan cannot bring that back.
type entry struct {
	Worth   cdc.Null[revenue]
	Scanned bool
}

type paidStatuses []int64

// String is the same for any spelling of one set.
func (p paidStatuses) String() string {
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(p))))
}

func (p paidStatuses) has(o order) bool { return o.Status.Valid && slices.Contains(p, o.Status.V) }

func (p paidStatuses) ofChange(_ orderID, v orderVersion) fact {
	return fact{Authority: captured, Paid: !v.Deleted && p.has(v.Order)}
}

func (p paidStatuses) ofLookup(_ orderID, j processors.Joined[lateLine, order], emit func(fact)) error {
	if j.Matched {
		emit(fact{Authority: lookedUp, Paid: p.has(j.Right)})
	}
	return nil
}

func lineFact(_ orderID, c lineChange) fact {
	f := fact{LineID: c.Line.ID}
	if c.Op != cdc.Delete {
		f.Worth = c.Line.worth()
	}
	return f
}

func (l *line) worth() (worth cdc.Null[revenue]) {
	if l.Money.Valid && l.Amount.Valid {
		worth = cdc.NotNull(revenue{l.CategoryID, l.Money.V.MulInt(l.Amount.V)})
	}
	return worth
}

// An account is what an order is worth, by category, and whether that counts.
type account struct {
	Authority authority
	Paid      bool
	Worth     []revenue
}

func (a *account) add(amount revenue) {
	i := slices.IndexFunc(a.Worth, func(r revenue) bool { return r.CategoryID == amount.CategoryID })
	if i < 0 {
		a.Worth = append(a.Worth, amount)
	} else if a.Worth[i] = a.Worth[i].plus(amount); a.Worth[i].Revenue.IsZero() {
		a.Worth = slices.Delete(a.Worth, i, i+1)
	}
}

// ledger keeps the current rows of each order, and emits the difference that each fact makes to
// revenue. Because differences come from stored rows and never from the events, a capture tool
// that repeats itself changes nothing in the end.
func ledger(k *processors.Keyed[orderID, revenue]) processors.Handlers[fact] {
	accounts := k.NewValue[account]("account")
	lines := k.NewMap[cdc.ID, entry]("lines")

	setStatus := func(a *account, f fact) {
		for _, worth := range a.Worth {
			if f.Paid && !a.Paid {
				k.Emit(worth)
			} else if a.Paid && !f.Paid {
				k.Emit(worth.negated())
			}
		}
		a.Authority, a.Paid = f.Authority, f.Paid
	}
	book := func(a *account, amount revenue) {
		if a.add(amount); a.Paid {
			k.Emit(amount)
		}
	}
	setLine := func(a *account, f fact) {
		old, found := lines.Get(f.LineID)
		if found && f.Scanned && !old.Scanned {
			return
		}
		if old.Worth.Valid {
			book(a, old.Worth.V.negated())
		}
		if f.Worth.Valid {
			book(a, f.Worth.V)
		}
		lines.Put(f.LineID, entry{f.Worth, f.Scanned})
	}
	return processors.Handlers[fact]{OnRecord: func(f fact) error {
		if !k.Key().Valid {
			return nil // without an order, a line can never be paid
		}
		a, _ := accounts.Get()
		if f.Authority == 0 {
			setLine(&a, f)
		} else if f.Authority >= a.Authority {
			setStatus(&a, f)
		}
		accounts.Set(a)
		return nil
	}}
}
