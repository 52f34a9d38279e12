package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/shoptest"
)

const samples = "../../testdata/orders"

type result struct {
	outputs
	code   int
	stderr string
}

func execute(t *testing.T, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	r := result{code: orderjoin.Run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)}
	r.stderr = stderr.String()
	for line := range bytes.Lines(stdout.Bytes()) {
		r.outputs = append(r.outputs, parse[record](t, line))
	}
	return r
}

func (r result) ok(t *testing.T) result {
	t.Helper()
	if r.code != 0 {
		t.Fatalf("exit code %d: %s", r.code, r.stderr)
	}
	return r
}

func (r result) expectStop(t *testing.T, words ...string) {
	t.Helper()
	if r.code == 0 || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.stderr, word) }) {
		t.Errorf("exit code %d with %q; want a failure that mentions %q", r.code, r.stderr, words)
	}
}

func file(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.jsonl")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func local(t *testing.T, orders, lines []string, flags ...string) result {
	t.Helper()
	return execute(t, append([]string{"local", "ordermain=" + file(t, orders...), "orderdetail=" + file(t, lines...)}, flags...)...)
}

func sample(t *testing.T, form string) (orders, lines []string) {
	t.Helper()
	return strings.Split(string(read(t, samples, form, "ordermain.jsonl")), "\n"), strings.Split(string(read(t, samples, form, "orderdetail.jsonl")), "\n")
}

// expectSample upserts the joined records by line id, and compares the result with expected.json.
func (r result) expectSample(t *testing.T, form string) {
	t.Helper()
	want := parse[struct {
		Joined  []columns
		Revenue map[string]string `json:"paid_by_category"`
	}](t, read(t, samples, "expected.json"))
	r.ok(t).expectDead(t)
	if got := r.revenue(t); !maps.Equal(got, want.Revenue) {
		t.Errorf("revenue is %v; want %v", got, want.Revenue)
	}
	records := len(want.Joined)
	if strings.HasSuffix(form, "-changes") {
		records += 2
	}
	if got := len(r.on(joinedName)); got != records {
		t.Errorf("%d joined records; want %d", got, records)
	}
	table := map[string]columns{}
	for _, m := range r.on(joinedName) {
		j := parse[joinedValue](t, m.Value)
		row := columns{}
		maps.Copy(row, j.Order)
		maps.Copy(row, j.Detail)
		if table[string(row["id"])] = row; j.Op == "delete" {
			delete(table, string(row["id"]))
		}
	}
	for _, row := range want.Joined {
		delete(row, "line_total")
		if strings.HasSuffix(form, "-changes") {
			delete(row, "status") // an order paid after its window is joined as it was in it
		}
		for column, value := range row {
			if got := table[string(row["id"])][column]; !bytes.Equal(got, value) {
				t.Errorf("line %s has %s %s; want %s", row["id"], column, got, value)
			}
		}
	}
	if len(table) != len(want.Joined) {
		t.Errorf("%d lines remain; want %d", len(table), len(want.Joined))
	}
}

func TestEveryFormGivesTheExpectedLinesAndRevenue(t *testing.T) {
	flags := map[string][]string{
		"debezium-noschema-base64":   {"--decimal-scale", "2"},
		"debezium-timestamp-columns": {"--time-zone", "Asia/Shanghai"},
	}
	files, _ := filepath.Glob(samples + "/*/ordermain.jsonl")
	if len(files) == 0 {
		t.Fatal("there are no samples")
	}
	for _, path := range files {
		form := filepath.Base(filepath.Dir(path))
		orders, lines := sample(t, form)
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			local(t, orders, lines, flags[form]...).expectSample(t, form)
		})
		t.Run(form+" in one topic", func(t *testing.T) {
			t.Parallel()
			both := "shop=" + file(t, slices.Concat(orders, lines)...)
			execute(t, append([]string{"local", "--input", "ordermain=shop,orderdetail=shop", both}, flags[form]...)...).expectSample(t, form)
		})
	}
}

func TestByteOrderMarkCRLFAndBlankLinesChangeNothing(t *testing.T) {
	orders, lines := sample(t, "debezium-changes")
	windows := func(lines []string) []string { return []string{"\ufeff" + strings.Join(lines, "\r\n \t\r\n\r\n")} }
	local(t, windows(orders), windows(lines)).expectSample(t, "debezium-changes")
}

func TestBase64DecimalsWithoutAScaleAreDeadLettersThatNameTheFlag(t *testing.T) {
	orders, lines := sample(t, "debezium-noschema-base64")
	r := local(t, orders, lines).ok(t)
	r.expect(t, "")
	r.expectDead(t, slices.Repeat([]string{"--decimal-scale"}, 6+12)...)
}

func TestRowsTakeTheirPathsToJoinedAndRevenue(t *testing.T) {
	type events = []string
	const maxID, nearMaxID = "18446744073709551615", "18446744073709551614"
	paid, unpaid := orderRow(10, at(0), 1), orderRow(10, at(0), 0)
	first := lineRow(1, 10, 7, "1.50", at(0))
	order10, line1 := orderEvent("insert", paid), lineEvent("insert", first)
	order11 := func(second, status int) string { return orderEvent("insert", orderRow(11, at(second), status)) }
	lineUpdate := func(row, old string) string { return with(lineEvent("update", row), `"old":`+old) }
	without := func(row, column string) string { return strings.Replace(row, `"`+column+`"`, `"other"`, 1) }
	const joined1 = "1 insert 10 window"

	for name, c := range map[string]struct {
		orders, lines, flags []string
		revenue              string
		want, dead           []string
	}{
		"a line in another window is looked up": {
			orders: events{order10}, lines: events{lineEvent("insert", lineRow(1, 10, 7, "1.50", at(5)))}, revenue: "7=3.00", want: events{"1 insert 10 lookup"},
		},
		"a wider window holds both": {
			orders: events{order10}, lines: events{lineEvent("insert", lineRow(1, 10, 7, "1.50", at(5)))}, flags: events{"--window", "1m"}, revenue: "7=3.00", want: events{joined1},
		},
		"an order deleted in the window is no match": {orders: events{order10, orderEvent("delete", paid)}, lines: events{line1}, want: events{"1 insert 10 missing"}},
		"an order deleted later still matched": {
			orders: events{order10, order11(60, 0), orderEvent("delete", paid)}, lines: events{line1}, want: events{joined1},
		},
		"an order is paid days later": {
			orders: events{orderEvent("insert", unpaid), order11(300_000, 0), orderEvent("update", paid)}, lines: events{line1}, revenue: "7=3.00", want: events{joined1},
		},
		"an order is refunded days later": {
			orders: events{order10, order11(300_000, 0), orderEvent("update", orderRow(10, at(0), 2))}, lines: events{line1}, want: events{joined1},
		},
		"several statuses are paid": {
			orders: events{orderEvent("insert", orderRow(10, at(0), 3))}, lines: events{line1}, flags: events{"--paid-status", "2,3"}, revenue: "7=3.00", want: events{joined1},
		},
		"a NULL status is not status 0": {
			orders: events{orderEvent("insert", orderRow(10, at(0), "null"))}, lines: events{line1}, flags: events{"--paid-status", "0"}, want: events{joined1},
		},
		"a NULL category has the key null": {
			orders: events{order10}, lines: events{lineEvent("insert", lineRow(1, 10, "null", "1.50", at(0)))}, revenue: "null=3.00", want: events{joined1},
		},
		"a NULL order_id is not order 0": {
			orders: events{orderEvent("insert", orderRow(0, at(0), 1))}, lines: events{lineEvent("insert", lineRow(1, "null", 7, "1.50", at(0)))}, want: events{"1 insert null missing"},
		},
		"old holds a NULL": {
			orders: events{order10}, lines: events{lineUpdate(first, `{"order_id":null,"category_id":null}`)}, revenue: "7=3.00", want: events{"1 update 10 window"},
		},
		"a moved line shows once, under its new order": {
			orders: events{order10, order11(0, 1)}, lines: events{line1, lineUpdate(lineRow(1, 11, 8, "1.50", at(0)), `{"order_id":10,"category_id":7}`)},
			flags: events{"--partitions", "1"}, revenue: "8=3.00", want: events{joined1, "1 update 11 window"},
		},
		"a line's primary key changes": {
			orders: events{order10}, lines: events{line1, lineUpdate(lineRow(2, 10, 7, "1.50", at(0)), `{"id":1}`)}, revenue: "7=3.00", want: events{joined1, "2 update 10 window"},
		},
		"an order's primary key changes": {
			orders:  events{order10, with(orderEvent("update", orderRow(11, at(0), 1)), `"old":{"oid":10}`)},
			lines:   events{line1, lineEvent("insert", lineRow(2, 11, 8, "1.00", at(0)))},
			revenue: "8=2.00", want: events{"1 insert 10 missing", "2 insert 11 window"},
		},
		"a snapshot repeats a line": {
			orders: events{order10}, lines: events{line1, lineEvent("bootstrap-start", "{}"), lineEvent("bootstrap-insert", first)}, revenue: "7=3.00", want: events{joined1, joined1},
		},
		"unsigned ids keep all 64 bits": {
			orders:  events{orderEvent("insert", orderRow(maxID, at(0), 1)), orderEvent("insert", orderRow(nearMaxID, at(0), 0))},
			lines:   events{lineEvent("insert", lineRow(maxID, maxID, maxID, "1.50", at(0))), lineEvent("insert", lineRow(nearMaxID, nearMaxID, 7, "1.50", "null"))},
			revenue: maxID + "=3.00", want: events{nearMaxID + " insert " + nearMaxID + " lookup late", maxID + " insert " + maxID + " window"},
		},
		"another table has a column of the same name and another type": {
			orders: events{order10}, lines: events{maxwell("shop.audit", "insert", `{"id":"x","money":{"a":1},"amount":"many"}`), line1}, revenue: "7=3.00", want: events{joined1},
		},
		"columns are mapped": {
			orders: events{without(order10, "status")}, lines: events{strings.Replace(line1, `"money"`, `"money":"9.99","price"`, 1)},
			flags: events{"--column", "detail.money=price", "--column", "order.status=other"}, revenue: "7=3.00", want: events{joined1},
		},
		"tables are renamed": {
			orders: events{maxwell("shop.orders", "insert", paid), orderEvent("delete", paid)}, lines: events{maxwell("shop.items", "insert", first), line1},
			flags: events{"--order-table", "orders", "--detail-table", "shop.items"}, revenue: "7=3.00", want: events{joined1},
		},
		"a named database skips the other": {
			orders: events{maxwell("staging.ordermain", "insert", unpaid), order10, maxwell("staging.ordermain", "delete", paid)}, lines: events{line1},
			flags: events{"--order-table", "shop.ordermain"}, revenue: "7=3.00", want: events{joined1},
		},
		"a second database is an error, and is not looked up": {
			orders: events{order11(0, 1), maxwell("staging.ordermain", "insert", paid)}, lines: events{line1},
			want: events{"1 insert 10 missing"}, dead: events{"two databases, shop and staging"},
		},
		"absent columns are errors": {
			orders: events{order10, without(order10, "oid"), without(order10, "status")},
			lines:  events{without(line1, "id"), without(line1, "order_id"), without(line1, "category_id"), without(line1, "money"), without(line1, "amount")},
			dead:   events{"order_id", "category_id", "oid", "status", "money", "amount", "id"},
		},
		"what is no change event is a dead letter": {
			orders: events{order10}, lines: events{"{", "[1]", line1, `{"hello":1}`}, revenue: "7=3.00", want: events{joined1}, dead: events{"", "", ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := local(t, c.orders, c.lines, c.flags...).ok(t)
			r.expect(t, c.revenue, c.want...)
			r.expectDead(t, c.dead...)
		})
	}
}

func TestLateAndUndatedLinesCarryTheirReasonAndSpareTheOthers(t *testing.T) {
	var lines []string
	for id, created := range []string{"null", `"0000-00-00 00:00:00"`, `"9999-12-31 23:59:59"`, at(0), at(7), at(4)} {
		lines = append(lines, lineEvent("insert", lineRow(id, 10, 7, "1.50", created)))
	}
	r := local(t, []string{orderEvent("insert", orderRow(10, at(0), 1))}, lines).ok(t)
	r.expect(t, "7=18.00", "0 insert 10 lookup late", "1 insert 10 lookup late", "2 insert 10 lookup late", "3 insert 10 window", "4 insert 10 lookup", "5 insert 10 lookup late")
	r.expectDead(t)

	start := shoptest.Start.UnixMilli()
	var got []string
	for _, m := range r.on(lateName) {
		got = append(got, fmt.Sprintln(m.Key, m.Headers["origin"], m.Headers["reason"], m.Headers["window"], m.Headers["watermark"]))
	}
	want := []string{
		"10 orderdetail:0:0 late none none\n", "10 orderdetail:0:1 late none none\n", "10 orderdetail:0:2 late none none\n",
		fmt.Sprintf("10 orderdetail:0:4 unmatched [%d,%d) %[2]d\n", start+5000, start+10000),
		fmt.Sprintf("10 orderdetail:0:5 late [%d,%d) %[2]d\n", start, start+5000),
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("late records:\n got %q\nwant %q", got, want)
	}
	for _, m := range r.on(joinedName) {
		j := parse[joinedValue](t, m.Value)
		if id := parse[int](t, j.Detail["id"]); len(m.Headers) > 0 || !strings.Contains(lines[id], `"create_time":`+string(j.Detail["create_time"])) {
			t.Errorf("%s came back as %s, with the headers %v", lines[id], m.Value, m.Headers)
		}
	}
}

func TestDebeziumsSpellingsComeOutAsMySQLs(t *testing.T) {
	const id = "9007199254740993"
	row := `{"id":` + id + `,"order_id":` + id + `,"category_id":2,"money":"B88=","amount":1,"create_time":1593459720000,"update_time":null}`
	envelope := func(op, image string) string {
		return fmt.Sprintf(`{"op":%q,%q:%s,"source":{"db":"shop","table":"orderdetail"}}`, op, image, row)
	}
	r := local(t, nil, []string{envelope("c", "after"), envelope("d", "before"), "null"}, "--decimal-scale", "2", "--time-zone", "+08:00").ok(t)
	r.expect(t, "", id+" insert "+id+" missing", id+" delete "+id+" missing")
	r.expectDead(t)
	want := `{"op":"delete","source":"missing","late":false,"detail":{"id":` + id + `,"order_id":` + id +
		`,"category_id":2,"sku":null,"money":"19.99","amount":1,"create_time":"2020-06-29 19:42:00","update_time":null},"order":null}`
	if got := r.on(joinedName); len(got) != 2 || string(got[1].Value) != want {
		t.Errorf("got %s; want it to end in %s", got, want)
	}
}

func TestTimesPrintInTheZoneOnEveryPath(t *testing.T) {
	const instant, wall = `"2020-06-29T11:42:00.250Z"`, `"2020-06-29 19:42:00.25`
	lines := []string{lineRow(1, 10, 7, "1.50", instant), lineRow(2, 10, 7, "1.50", at(60)), lineRow(3, 10, 7, "1.50", instant)}
	r := local(t, []string{orderRow(10, instant, 1)}, lines, "--time-zone", "Asia/Shanghai").ok(t)
	r.expect(t, "7=9.00", "1 insert 10 window", "2 insert 10 lookup", "3 insert 10 lookup late")
	for _, m := range r.on(joinedName) {
		j, want := parse[joinedValue](t, m.Value), wall
		if string(j.Detail["id"]) == "2" {
			want = at(60)
		}
		if !bytes.HasPrefix(j.Detail["create_time"], []byte(want)) || !bytes.HasPrefix(j.Order["create_time"], []byte(wall)) {
			t.Errorf("got %s; want the line at %s and the order at %s", m.Value, want, wall)
		}
	}
}

func TestBadRowIsADeadLetterOfItsOwn(t *testing.T) {
	bad := lineRow(2, 10, 7, "cheap", at(0))
	r := local(t, []string{orderRow(10, at(0), 1)}, []string{canal("orderdetail", "INSERT", lineRow(1, 10, 7, "1.50", at(0)), bad, lineRow(3, 10, 7, "1.00", at(0)))}).ok(t)
	r.expect(t, "7=5.00", "1 insert 10 window", "3 insert 10 window")
	r.expectDead(t, "cheap")
	if letter := r.on(deadName)[0]; string(letter.Value) != bad || letter.Headers["origin"] != "orderdetail:0:0" {
		t.Errorf("the dead letter is %s %v; want %s", letter.Value, letter.Headers, bad)
	}
}

func TestCorruptMessageInASharedTopicIsOneDeadLetter(t *testing.T) {
	both := file(t, orderEvent("insert", orderRow(10, at(0), 1)), `{"database":`, lineEvent("insert", lineRow(1, 10, 7, "1.50", at(0))))
	r := execute(t, "local", "--input", "ordermain=shop,orderdetail=shop", "shop="+both).ok(t)
	r.expect(t, "7=3.00", "1 insert 10 window")
	r.expectDead(t, "JSON")
}

func TestLostChangesStopTheServiceByName(t *testing.T) {
	for _, table := range []string{"ordermain", "orderdetail"} {
		for message, word := range map[string]string{
			`{"database":"shop","table":%q,"type":"TRUNCATE","isDdl":true,"data":null}`: "truncated",
			`{"op":"t","source":{"db":"shop","table":%q}}`:                              "truncated",
			`{"database":"shop","table":%q,"type":"INSERT","isDdl":false,"data":null}`:  "INSERT",
			`{"database":"shop","table":%q,"type":"UPDATE","isDdl":false,"data":null}`:  "UPDATE",
			`{"database":"shop","table":%q,"type":"DELETE","isDdl":false,"data":[]}`:    "DELETE",
		} {
			r := execute(t, "local", table+"="+file(t, fmt.Sprintf(message, table)))
			r.expectStop(t, "table "+table, word)
			r.expectDead(t)
		}
	}
}

func TestThousandDeadLettersInARowStopTheServiceUncommitted(t *testing.T) {
	bad, good := []string{lineEvent("insert", `{"id":1}`)}, []string{lineEvent("insert", lineRow(1, 10, 7, "1.50", at(0)))}
	r := local(t, nil, slices.Repeat(bad, 1000))
	r.expectStop(t, "1000", "--max-dead-letters", "order_id")
	r.expectDead(t)

	r = local(t, nil, slices.Concat(slices.Repeat(bad, 999), good, slices.Repeat(bad, 999))).ok(t)
	if got := len(r.on(deadName)); got != 2*999 {
		t.Errorf("%d dead letters; want %d", got, 2*999)
	}
}

func TestStandardInputIsProcessedAsItArrives(t *testing.T) {
	t.Parallel()
	stdin, typed := io.Pipe()
	printed, stdout := io.Pipe()
	args := []string{"local", "--idle-timeout", "100ms", "--window", "1s", "--delay", "0s", "orderdetail=-", "ordermain=" + file(t, orderRow(10, at(0), 1))}
	exited := make(chan int, 1)
	go func() {
		exited <- orderjoin.Run(t.Context(), args, stdin, stdout, t.Output())
		stdout.Close()
	}()
	defer time.AfterFunc(patience, func() { printed.Close() }).Stop()

	var got outputs
	lines := bufio.NewScanner(printed)
	fmt.Fprintln(typed, lineRow(1, 10, 7, "1.50", at(0)))
	for len(got.on(joinedName)) == 0 {
		if !lines.Scan() {
			t.Fatal("nothing was joined while standard input was open")
		}
		got = append(got, parse[record](t, lines.Bytes()))
	}
	fmt.Fprint(typed, lineRow(2, 10, 7, "1.00", at(0)))
	typed.Close()
	for lines.Scan() {
		got = append(got, parse[record](t, lines.Bytes()))
	}
	if code := <-exited; code != 0 {
		t.Errorf("exit code %d", code)
	}
	// The idle timeout may close the first line's window before it is read.
	if lines := got.lines(t); len(lines) != 2 || lines[1] != "2 insert 10 lookup late" || got.revenue(t)["7"] != "5.00" {
		t.Errorf("joined %q, with revenue %v", lines, got.revenue(t))
	}
}

func TestWrongSettingsAreOneLineThatNamesTheRemedy(t *testing.T) {
	const run = "run --brokers 127.0.0.1:1 "
	for args, remedy := range map[string]string{
		run + "--paid-status 1":                             "--mysql DSN",
		run + "--mysql u:p@tcp(127.0.0.1:1)/shop":           "--paid-status",
		run + "--paid-status 1 --mysql mysql://u:secret@db": "user:password@tcp(host:3306)/database",
		"describe --paid-status paid":                       "--paid-status",
		"describe --column money=price":                     "detail.COLUMN=NAME",
		"describe --column detail.cost=price":               "money",
		"describe --time-zone Mars":                         "Asia/Shanghai",
		"describe --decimal-scale 99":                       "--decimal-scale",
		"describe --order-table a.b.c":                      "database.table",
	} {
		r := execute(t, strings.Fields(args)...)
		if r.expectStop(t, remedy); strings.Count(r.stderr, "\n") != 1 || strings.Contains(r.stderr, "secret") {
			t.Errorf("%s wrote %q; want one line, without the password", args, r.stderr)
		}
	}
}

func TestDemoShowsJoinedAndResolvedLinesAndRevenue(t *testing.T) {
	t.Parallel()
	var stdout, stderr bytes.Buffer
	if code := orderjoin.Run(t.Context(), []string{"demo", "--for", "6s", "--window", "1s", "--delay", "0s"}, nil, &stdout, &stderr); code != 0 {
		t.Fatalf("exit code %d: %s", code, &stderr)
	}
	for _, start := range []string{"joined ", "late ", "resolved ", "revenue "} {
		if !strings.Contains(stdout.String(), "\n"+start) {
			t.Errorf("no line starts with %q:\n%s", start, &stdout)
		}
	}
}
