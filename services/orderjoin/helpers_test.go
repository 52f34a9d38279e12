package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/shoptest"
)

const joinedName, lateName, revenueName, deadName = "orderjoin.joined", "orderjoin.late", "orderjoin.revenue", "orderjoin.dlq"

// A record is an output record as a reader sees it, with none of the service's own types.
type record struct {
	Topic, Key string
	Value      json.RawMessage
	Headers    map[string]string
}

type outputs []record

func (o outputs) on(topic string) outputs {
	return slices.DeleteFunc(slices.Clone(o), func(r record) bool { return r.Topic != topic })
}

// columns holds each column's JSON text.
type columns map[string]json.RawMessage

type joinedValue struct {
	Op, Source    string
	Late          bool
	Detail, Order columns
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func parse[T any](t failer, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// lines words each joined record as "LINE OP ORDER SOURCE[ late]", by line and then in order.
func (o outputs) lines(t failer) (lines []string) {
	t.Helper()
	for _, r := range o.on(joinedName) {
		j := parse[joinedValue](t, r.Value)
		if r.Key != string(j.Detail["order_id"]) || (j.Order == nil) != (j.Source == "missing") || j.Order != nil && r.Key != string(j.Order["oid"]) {
			t.Fatalf("the key %q, the line and its order disagree: %s", r.Key, r.Value)
		}
		line := fmt.Sprintf("%s %s %s %s", j.Detail["id"], j.Op, r.Key, j.Source)
		if j.Late {
			line += " late"
		}
		lines = append(lines, line)
	}
	slices.SortStableFunc(lines, func(a, b string) int { return cmp.Compare(strings.Fields(a)[0], strings.Fields(b)[0]) })
	return lines
}

// revenue returns the last total of each category, unless it is zero.
func (o outputs) revenue(t failer) map[string]string {
	t.Helper()
	totals := map[string]string{}
	for _, r := range o.on(revenueName) {
		total := parse[struct{ Revenue string }](t, r.Value).Revenue
		if want := fmt.Sprintf(`{"category_id":%s,"revenue":%q}`, r.Key, total); string(r.Value) != want {
			t.Fatalf("revenue is %s; want %s", r.Value, want)
		}
		if totals[r.Key] = total; total == "0.00" {
			delete(totals, r.Key)
		}
	}
	return totals
}

// expect checks the joined lines, and revenue as "CATEGORY=TOTAL ...".
func (o outputs) expect(t *testing.T, revenue string, lines ...string) {
	t.Helper()
	if got := o.lines(t); !slices.Equal(got, lines) {
		t.Errorf("joined:\n got %q\nwant %q", got, lines)
	}
	var got []string
	totals := o.revenue(t)
	for _, category := range slices.Sorted(maps.Keys(totals)) {
		got = append(got, category+"="+totals[category])
	}
	if strings.Join(got, " ") != revenue {
		t.Errorf("revenue is %q; want %q", got, revenue)
	}
}

// expectDead checks that there is one dead letter for each cause, which it must mention.
func (o outputs) expectDead(t *testing.T, causes ...string) {
	t.Helper()
	var got []string
	for _, r := range o.on(deadName) {
		if got = append(got, r.Headers["cause"]); r.Headers["origin"] == "" || r.Headers["operator"] == "" {
			t.Errorf("a dead letter has only the headers %v", r.Headers)
		}
	}
	left := slices.Clone(got)
	for _, cause := range causes {
		i := slices.IndexFunc(left, func(c string) bool { return strings.Contains(c, cause) })
		if i < 0 {
			t.Fatalf("no dead letter mentions %q: %q", cause, got)
		}
		left = slices.Delete(left, i, i+1)
	}
	if len(left) > 0 {
		t.Errorf("unexpected dead letters: %q", left)
	}
}

// at is the JSON of a time, in seconds from the shop's start.
func at(second int) string {
	return shoptest.Start.Add(time.Duration(second) * time.Second).Format(`"` + time.DateTime + `"`)
}

func orderRow(id any, created string, status any) string {
	return fmt.Sprintf(`{"oid":%v,"create_time":%s,"status":%v}`, id, created, status)
}

// lineRow is a line for two items.
func lineRow(id, order, category any, money, created string) string {
	return fmt.Sprintf(`{"id":%v,"order_id":%v,"category_id":%v,"money":%q,"amount":2,"create_time":%s}`, id, order, category, money, created)
}

// with adds members to a JSON object.
func with(object, members string) string { return object[:len(object)-1] + "," + members + "}" }

// maxwell wraps a row of a table, which is named with its database.
func maxwell(table, op, row string) string {
	database, table, _ := strings.Cut(table, ".")
	return fmt.Sprintf(`{"database":%q,"table":%q,"type":%q,"data":%s}`, database, table, op, row)
}

func orderEvent(op, row string) string { return maxwell("shop.ordermain", op, row) }
func lineEvent(op, row string) string  { return maxwell("shop.orderdetail", op, row) }

func canal(table, op string, rows ...string) string {
	return fmt.Sprintf(`{"database":"shop","table":%q,"type":%q,"isDdl":false,"data":[%s]}`, table, op, strings.Join(rows, ","))
}
