package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/millrace-go/millrace/service"
)

var (
	demoCategories = map[string]string{"1": "books", "2": "tea", "3": "tools"}
	demoCities     = []string{"Chengdu", "Hangzhou", "Lisbon", "Nairobi", "Osaka"}
)

// demo plays a small shop, as Maxwell would report it.
func demo(d *service.Demo, f *flags) {
	showResults(d)
	d.Say(fmt.Sprintf("Lines are joined to their orders when their %v window closes, %v after its end.", f.Window, f.Delay))
	d.Say("Some arrive too late for that, and are resolved by looking their order up.")
	d.Say("Revenue counts the paid orders at once, and waits for no window.\n")

	due := map[int][]func(){} // by tick
	const tick = 700 * time.Millisecond
	heldUp := int((f.Window+f.Delay)/tick) + 2
	for n, lineID := 0, 0; ; n++ {
		id, created := 1001+n, time.Now().In(f.TimeZone.Location).Format(time.DateTime)
		city := demoCities[rand.IntN(len(demoCities))]
		sendOrder := func(op string, status int) {
			d.Send(orderInput, fmt.Appendf(nil, `{"database":"shop","table":"ordermain","type":%q,"data":{"oid":%d,"create_time":%q,"status":%d,"city":%q}}`,
				op, id, created, status, city))
		}
		if n%5 == 3 { // paid later
			sendOrder("insert", 0)
			due[n+heldUp] = append(due[n+heldUp], func() { sendOrder("update", 1) })
		} else {
			sendOrder("insert", 1)
		}
		for i := range 1 + rand.IntN(2) {
			lineID++
			message := fmt.Appendf(nil, `{"database":"shop","table":"orderdetail","type":"insert","data":{"id":%d,"order_id":%d,"category_id":%d,"money":%d.%02d,"amount":%d,"create_time":%q}}`,
				lineID, id, 1+rand.IntN(len(demoCategories)), 1+rand.IntN(40), rand.IntN(100), 1+rand.IntN(3), created)
			at := n
			if n%4 == 0 && i == 0 {
				at += heldUp
			}
			due[at] = append(due[at], func() { d.Send(lineInput, message) })
		}
		for _, send := range due[n] {
			send()
		}
		if delete(due, n); !d.Sleep(tick) {
			return
		}
	}
}

func showResults(d *service.Demo) {
	describe := func(l line) string {
		return fmt.Sprintf("order %v  line %-3v %d x %5v  %-5s", l.OrderID, l.ID, l.Amount.V, l.Money, demoCategories[l.CategoryID.String()])
	}
	d.Show(joinedTopic, func(_ orderID, j joinedLine) string {
		switch {
		case j.Order == nil:
			return "missing   " + describe(j.Detail) + "  its order is nowhere"
		case j.Source == "lookup":
			return fmt.Sprintf("resolved  %s  to %v, by lookup", describe(j.Detail), j.Order.City)
		}
		return fmt.Sprintf("joined    %s  to %v", describe(j.Detail), j.Order.City)
	})
	d.Show(lateTopic, func(_ orderID, l lateLine) string {
		return fmt.Sprintf("%-9s %s  missed its window", l.Reason, describe(l.Detail))
	})
	totals := map[string]string{"1": "0.00", "2": "0.00", "3": "0.00"}
	d.ShowLatest(revenueTopic, 3*time.Second, func(category categoryID, r revenue) string {
		totals[category.String()] = r.Revenue.String()
		return fmt.Sprintf("revenue   ======  books %8s   tea %8s   tools %8s  ======", totals["1"], totals["2"], totals["3"])
	})
}
