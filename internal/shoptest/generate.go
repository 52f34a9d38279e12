package shoptest

import (
	"cmp"
	"database/sql"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// From here on, neighbouring ids are equal as float64.
	firstID        = 1<<53 + 1
	categories     = 50
	maxResendDepth = 2048
)

type place struct{ province, city string }

var (
	places = []place{
		{"北京市", "北京市"}, {"浙江省", "杭州市"}, {"广东省", "深圳市"},
		{"四川省", "成都市"}, {"湖北省", "武汉市"}, {"新疆维吾尔自治区", "乌鲁木齐市"},
	}
	oddPlaces = []place{{"Île-de-France", `L'Haÿ "les" \Roses`}, {"𠮷田県", "<🏙>\t&"}, {"", "null"}}
	oddPrices = []Cents{-500, -5, 0, 128, 32768, 123456789}
)

// Generate makes the shop that config describes.
func Generate(config Config) *Shop {
	config.OrdersPerSecond = cmp.Or(config.OrdersPerSecond, 100)
	config.Lag = cmp.Or(config.Lag, 15*time.Second)
	random := rand.New(rand.NewPCG(config.Seed, 0))
	g := generator{
		Config: config, random: random, categories: rand.NewZipf(random, 1.2, 1, categories-1),
		nextOrderID: firstID, nextLineID: firstID,
	}
	for i, left := 0, config.Lines; left > 0; i++ {
		lines := min(1+random.IntN(5), left)
		g.addOrder(Start.Add(time.Duration(i)*time.Second/time.Duration(config.OrdersPerSecond)), lines)
		left -= lines
	}
	g.sortIntoBinlog()
	g.resend()
	return &g.shop
}

// generator writes each row's whole life at once, with times that never go
// back, so a stable sort by time keeps every row's changes in order.
type generator struct {
	Config
	random                  *rand.Rand
	categories              *rand.Zipf
	nextOrderID, nextLineID int64
	shop                    Shop
}

func (g *generator) addOrder(now time.Time, lineCount int) {
	where := pick(g, places, oddPlaces)
	order := &Order{
		ID: g.newOrderID(), CreateTime: g.createTime(now), UpdateTime: datetime(now), Status: Paid,
		Province: where.province, City: nullable(g, where.city),
	}
	neverPaid := g.chance(g.UnpaidOrders)
	if neverPaid {
		order.Status = Unpaid
	}
	if g.chance(g.MySQLOnlyOrders) {
		g.shop.Orders = append(g.shop.Orders, order)
		g.addLines(order, now, lineCount)
		return
	}
	paidLater := !neverPaid && g.chance(g.PaidLaterOrders)
	if paidLater {
		order.Status = Unpaid
	}
	g.send(Change{Table: OrderTable, Op: Insert, Time: now, Order: order})
	g.addLines(order, now, lineCount)

	setStatus := func(status int) {
		now = g.later(now)
		next := *order
		next.Status, next.UpdateTime = status, datetime(now)
		g.send(Change{Table: OrderTable, Op: Update, Time: now, Order: &next, OrderBefore: order})
		order = &next
	}
	if paidLater {
		setStatus(Paid)
	}
	if !neverPaid && g.chance(g.RefundedOrders) {
		setStatus(Refunded)
	}
	if g.chance(g.DeletedOrders) {
		g.send(Change{Table: OrderTable, Op: Delete, Time: g.later(now), Order: order})
		return
	}
	g.shop.Orders = append(g.shop.Orders, order)
}

func (g *generator) addLines(order *Order, now time.Time, count int) {
	for range count {
		inserted := g.addLine(order.ID, now)
		order.Total += inserted.Money.V * Cents(inserted.Amount)
	}
}

func (g *generator) addLine(orderID int64, now time.Time) (inserted *Line) {
	if g.chance(g.OrphanLines) {
		orderID = g.newOrderID()
	}
	if g.chance(g.StrayLines) {
		now = g.longAfter(now)
	}
	line := &Line{
		ID: g.nextLineID, OrderID: nullable(g, orderID), Category: g.category(), SKU: 1 + g.random.Int64N(100_000),
		Money: g.price(), Amount: g.amount(), CreateTime: g.createTime(now), UpdateTime: datetime(now),
	}
	g.nextLineID++
	if g.chance(g.LateLines) {
		now = g.longAfter(now)
	}
	g.send(Change{Table: LineTable, Op: Insert, Time: now, Line: line})
	inserted = line

	// MySQL logs no update that changes nothing, so edit runs until it has an effect.
	update := func(edit func(*Line)) {
		next := *line
		for next == *line {
			edit(&next)
		}
		now = g.later(now)
		next.UpdateTime = datetime(now)
		g.send(Change{Table: LineTable, Op: Update, Time: now, Line: &next, LineBefore: line})
		line = &next
	}
	if g.chance(g.UpdatedLines) {
		for range 1 + g.random.IntN(3) {
			update(g.editLine)
		}
	}
	if g.chance(g.MovedLines) && orderID > firstID {
		update(func(l *Line) { l.OrderID = g.earlierOrder(orderID) })
	}
	if g.chance(g.DeletedLines) {
		g.send(Change{Table: LineTable, Op: Delete, Time: g.later(now), Line: line})
	} else {
		g.shop.Lines = append(g.shop.Lines, line)
	}
	return inserted
}

func (g *generator) editLine(line *Line) {
	switch g.random.IntN(3) {
	case 0:
		line.Money = g.price()
	case 1:
		line.Amount = g.amount()
	default:
		line.Category = g.category()
	}
}

// earlierOrder may be a neighbour in the same window, or lie far back.
func (g *generator) earlierOrder(id int64) sql.Null[int64] {
	return sql.Null[int64]{V: id - g.logUniform(id-firstID), Valid: true}
}

// sortIntoBinlog orders the changes by time. Those of one instant are one transaction.
func (g *generator) sortIntoBinlog() {
	changes := g.shop.Changes
	for i := range changes {
		changes[i].binlog.index = int32(i)
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.binlog.index, b.binlog.index))
	})
	var transaction, offset int32
	for i := range changes {
		commits := i == len(changes)-1 || !changes[i+1].Time.Equal(changes[i].Time)
		changes[i].binlog = position{int32(i), transaction, offset, commits}
		offset++
		if commits {
			transaction, offset = transaction+1, 0
		}
	}
}

func (g *generator) resend() {
	binlog := g.shop.Changes
	restarts := make([]int, int(math.Ceil(g.Resends*float64(len(binlog)))))
	if len(restarts) == 0 {
		return
	}
	for i := range restarts {
		restarts[i] = 1 + g.random.IntN(len(binlog))
	}
	slices.Sort(restarts)

	g.shop.Changes = make([]Change, 0, len(binlog))
	sent := 0
	for _, restart := range restarts {
		g.shop.Changes = append(g.shop.Changes, binlog[sent:restart]...)
		sent = restart
		depth := int(g.logUniform(int64(min(sent, maxResendDepth))))
		for _, change := range binlog[sent-depth : sent] {
			change.Resent = true
			g.send(change)
		}
	}
	g.shop.Changes = append(g.shop.Changes, binlog[sent:]...)
}

func (g *generator) send(change Change) { g.shop.Changes = append(g.shop.Changes, change) }

func (g *generator) chance(rate float64) bool { return g.random.Float64() < rate }

// logUniform returns 1 to limit, with each order of magnitude equally likely.
func (g *generator) logUniform(limit int64) int64 {
	return min(int64(math.Pow(float64(limit+1), g.random.Float64())), limit)
}

func (g *generator) newOrderID() int64 {
	g.nextOrderID++
	return g.nextOrderID - 1
}

func (g *generator) category() sql.Null[int64] { return nullable(g, 1+int64(g.categories.Uint64())) }

func (g *generator) amount() int64 { return g.logUniform(9) }

func (g *generator) price() sql.Null[Cents] {
	return nullable(g, pick(g, []Cents{Cents(1 + g.random.IntN(50_000))}, oddPrices))
}

func (g *generator) createTime(now time.Time) time.Time { return nullable(g, datetime(now)).V }

func (g *generator) longAfter(t time.Time) time.Time {
	return t.Add(g.Lag + time.Duration(g.random.Int64N(int64(g.Lag))))
}

func (g *generator) later(t time.Time) time.Time {
	if g.chance(0.5) {
		return g.longAfter(t)
	}
	return t.Add(time.Duration(g.random.Int64N(int64(time.Second))))
}

func pick[T any](g *generator, usual, odd []T) T {
	if g.chance(g.Oddities) {
		usual = odd
	}
	return usual[g.random.IntN(len(usual))]
}

func nullable[T any](g *generator, value T) sql.Null[T] {
	if g.chance(g.Nulls) {
		return sql.Null[T]{}
	}
	return sql.Null[T]{V: value, Valid: true}
}

func datetime(t time.Time) time.Time { return t.Truncate(time.Second) }
