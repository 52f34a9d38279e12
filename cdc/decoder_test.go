package cdc_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/cdc"
)

type item struct {
	ID   cdc.ID           `cdc:"id,key"`
	Qty  int32            `cdc:"qty,required"`
	Note cdc.Null[string] `cdc:"note"`
}

var items = cdc.Table[item]{Name: "shop.items"}

// transcript writes what a message decodes to in one line.
func transcript[T any](d *cdc.Decoder[T], message string) string {
	rows, err := d.Decode([]byte(message))
	switch {
	case errors.Is(err, cdc.ErrLostChanges):
		return "lost: " + err.Error()
	case err != nil:
		return "error: " + err.Error()
	case d.Tombstone():
		return "tombstone"
	}
	var lines []string
	for _, row := range rows {
		text := fmt.Sprint(row.Change.Op, " ", row.Change.Row)
		if row.Err != nil {
			text = "bad: " + row.Err.Error()
		}
		if row.Change.HasBefore {
			text += fmt.Sprint(" was ", row.Change.Before)
		}
		if row.Bare {
			text += " bare"
		}
		if row.Snapshot {
			text += " snapshot"
		}
		lines = append(lines, text)
	}
	return strings.Join(lines, "; ")
}

func canal(kind, data, old string) string {
	return fmt.Sprintf(`{"data":%s,"database":"shop","id":7,"isDdl":false,"old":%s,"table":"items","type":%q}`, data, old, kind)
}

func maxwell(kind, rest string) string {
	return fmt.Sprintf(`{"database":"shop","table":"items","type":%q,"ts":1%s}`, kind, rest)
}

func debezium(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"shop","table":"items","snapshot":null},"op":%q}`, before, after, op)
}

func wrapped(payload string) string {
	return `{"schema":{"type":"struct","fields":[]},"payload":` + payload + `}`
}

func elsewhere(message string) string { return strings.ReplaceAll(message, `"items"`, `"other"`) }

const one = `{"id":1,"qty":2}`

// A want that ends in "..." is a prefix.
var shapes = []struct{ name, message, want string }{
	{"canal rows", canal("INSERT", `[{"id":"1","qty":"2","note":"a\"b"},{"ID":"2","Qty":"3","more":{}}]`, "null"), `insert {1 2 a"b}; insert {2 3 null}`},
	{"canal old is partial and may hold a null", canal("UPDATE", `[{"id":"1","qty":"2","note":"x"},{"id":"5","qty":"2","note":"y"}]`, `[{"note":null},{"id":"4"}]`), "update {1 2 x} was {1 2 null}; update {5 2 y} was {4 2 y}"},
	{"canal update repairs a bad row", canal("UPDATE", "["+one+"]", `[{"qty":null}]`), "update {1 2 null}"},
	{"canal delete", canal("DELETE", "["+one+"]", "null"), "delete {1 2 null}"},
	{"canal snapshot", canal("INIT", "["+one+"]", "null"), "insert {1 2 null} snapshot"},
	{"TiCDC", canal("INSERT", "["+one+"]", "[null]"), "insert {1 2 null}"},
	{"TiCDC watermark", canal("TIDB_WATERMARK", "null", "null"), ""},
	{"SeaTunnel", `{"data":` + one + `,"type":"DELETE"}`, "delete {1 2 null}"},
	{"bad row among good ones", canal("INSERT", `[{"id":"1","qty":"many"},null,`+one+`]`, "null"), `bad: table shop.items: column qty is "many": not an integer; bad: table shop.items: the row is not a JSON object; insert {1 2 null}`},
	{"absent required column", canal("INSERT", `[{"id":"1"}]`, "null"), "bad: table shop.items: column qty is absent..."},
	{"NULL in a plain field", canal("INSERT", `[{"id":"1","qty":null}]`, "null"), "bad: table shop.items: column qty is NULL..."},
	{"another table with other types", elsewhere(canal("INSERT", `[{"id":"abc","qty":[1]}]`, "null")), ""},
	{"another database", strings.Replace(canal("INSERT", "["+one+"]", "null"), "shop", "test", 1), ""},
	{"canal DDL", canal("ALTER", "null", "null"), ""},
	{"canal query", canal("QUERY", "null", "null"), ""},
	{"canal truncate", canal("TRUNCATE", "null", "null"), "lost: table shop.items was truncated..."},
	{"truncate of another table", elsewhere(canal("TRUNCATE", "null", "null")), ""},
	{"statement logging", canal("UPDATE", "null", "null"), "lost: table shop.items: UPDATE without rows..."},
	{"statement logging with an empty list", canal("DELETE", "[]", "null"), "lost:..."},
	{"statement on another table", elsewhere(canal("UPDATE", "null", "null")), ""},
	{"rows of an unknown type", canal("MERGE", "["+one+"]", "null"), `error: table shop.items: unknown message type "MERGE"`},

	{"maxwell update", maxwell("update", `,"data":`+one+`,"old":{"note":"x"}`), "update {1 2 null} was {1 2 x}"},
	{"maxwell delete", maxwell("delete", `,"data":`+one), "delete {1 2 null}"},
	{"maxwell bootstrap", maxwell("bootstrap-insert", `,"data":`+one), "insert {1 2 null} snapshot"},
	{"maxwell bootstrap start", maxwell("bootstrap-start", `,"data":{}`), ""},
	{"maxwell bootstrap end", maxwell("bootstrap-complete", `,"data":{}`), ""},
	{"maxwell table DDL", maxwell("table-alter", `,"old":{"columns":[]},"def":{}`), ""},
	{"maxwell database DDL", `{"type":"database-create","database":"shop","ts":1}`, ""},
	{"maxwell without a row", maxwell("insert", ""), "lost:..."},

	{"debezium update", debezium("u", `{"id":1,"qty":1}`, one), "update {1 2 null} was {1 1 null}"},
	{"debezium update without before", debezium("u", "null", one), "update {1 2 null}"},
	{"debezium delete", wrapped(debezium("d", one, "null")), "delete {1 2 null}"},
	{"debezium delete without a row", debezium("d", "null", "null"), "lost:..."},
	{"debezium snapshot", debezium("r", "null", one), "insert {1 2 null} snapshot"},
	{"debezium 1.1 snapshot", `{"op":"c","after":` + one + `,"source":{"snapshot":true}}`, "insert {1 2 null} snapshot"},
	{"no source", `{"before":null,"after":` + one + `,"op":"c"}`, "insert {1 2 null}"},
	{"null schema", `{"schema":null, "payload":` + debezium("c", "null", one) + `}`, "insert {1 2 null}"},
	{"debezium truncate", debezium("t", "null", "null"), "lost: table shop.items was truncated..."},
	{"debezium truncate of another table", elsewhere(debezium("t", "null", "null")), ""},
	{"debezium unknown op", debezium("x", "null", one), "error:..."},
	{"debezium DDL", `{"source":{"db":"shop","table":"items"},"ts_ms":1,"databaseName":"shop","ddl":"ALTER TABLE items ADD x int","tableChanges":[]}`, ""},
	{"truncate as debezium DDL", `{"source":{"db":"shop","table":"items"},"ddl":"truncate table items"}`, "lost:..."},
	{"heartbeat", wrapped(`{"ts_ms":1}`), ""},
	{"transaction marker", `{"status":"BEGIN","id":"571","event_count":null,"data_collections":null,"ts_ms":1}`, ""},
	{"tombstone", "null", "tombstone"},
	{"wrapped tombstone", `{"schema":null,"payload":null}`, "tombstone"},

	{"bare row after a BOM", "\ufeff " + one + "\r\n", "insert {1 2 null} bare"},
	{"wrapped bare row", wrapped(one), "insert {1 2 null} bare"},
	{"bare row with an envelope's names", `{"type":"insert","data":"x","op":"c","source":"web","schema":null,"payload":null,"ts_ms":1,"id":1,"qty":2}`, "insert {1 2 null} bare"},
	{"rewritten delete", `{"id":1,"qty":2,"__deleted":"true"}`, "delete {1 2 null} bare"},
	{"rewritten update", `{"id":1,"qty":2,"__deleted":"false","__op":"u","__table":"items"}`, "insert {1 2 null} bare"},
	{"delete by __op", `{"id":1,"qty":2,"__op":"d"}`, "delete {1 2 null} bare"},
	{"bare row of another table", `{"id":"x","__table":"other"}`, ""},
	{"bare row without its key", `{"qty":2}`, "bad: table shop.items: column id is absent..."},

	{"unknown shape", `{"hello":"world"}`, "error: not a Canal, Debezium or Maxwell message..."},
	{"empty object", `{}`, "error: not a Canal..."},
	{"array", `[1]`, "error: not a JSON object"},
	{"empty", ``, "error: malformed JSON..."},
	{"two messages", one + one, "error: malformed JSON..."},
	{"two payloads", wrapped(one + "}" + one), "error: malformed JSON..."},
	{"malformed where nothing is needed", `{"id":1,"qty":2,"x":[1,,2]}`, "error: malformed JSON..."},
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if prefix, cut := strings.CutSuffix(want, "..."); got != want && (!cut || !strings.HasPrefix(got, prefix)) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// reordered returns the same JSON, indented and with its members sorted.
func reordered(message string) string {
	var tree any
	d := json.NewDecoder(strings.NewReader(message))
	if d.UseNumber(); !json.Valid([]byte(message)) || d.Decode(&tree) != nil {
		return message
	}
	return string(must(json.MarshalIndent(tree, "", " ")))
}

func TestShapes(t *testing.T) {
	d := must(cdc.NewDecoder(items))
	for _, c := range shapes {
		t.Run(c.name, func(t *testing.T) {
			// The second reading finds the schema known.
			for _, message := range []string{c.message, c.message, reordered(c.message)} {
				wantText(t, transcript(d, message), c.want)
			}
		})
	}
}

func TestSharedTopicTellsBareRowsByTheirColumns(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[item]{Name: "items", Shared: true}))
	wantText(t, transcript(d, `{"qty":2}`), "")
	wantText(t, transcript(d, `{"id":"abc","note":"x"}`), "")
	wantText(t, transcript(d, `{"id":1,"__table":"items"}`), "bad:...")
	wantText(t, transcript(d, one), "insert {1 2 null} bare")
}

func TestDecoderSaysWhereRowsCameFrom(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[item]{Name: "items"}))
	for _, c := range []struct{ message, want string }{
		{debezium("c", "null", one), "true shop"},
		{`{"database":"mysql","table":"other","type":"insert","data":{}}`, "true shop"},
		{`{"id":1,"qty":2,"__db":"copy"}`, "false copy"},
		{one, "false "},
	} {
		must(d.Decode([]byte(c.message)))
		wantText(t, fmt.Sprint(d.Enveloped(), " ", d.Database()), c.want)
	}
}

func TestRawIsSetOnlyAmongSeveralRows(t *testing.T) {
	d := must(cdc.NewDecoder(items))
	rows := must(d.Decode([]byte(canal("INSERT", `[ `+one+` , {"id":"x"} ]`, "null"))))
	wantText(t, fmt.Sprintf("%s %s", rows[0].Raw, rows[1].Raw), one+` {"id":"x"}`)
	if raw := must(d.Decode([]byte(canal("INSERT", "["+one+"]", "null"))))[0].Raw; raw != nil {
		t.Errorf("a single row has Raw %s", raw)
	}
}

func TestRowsShareNoMemory(t *testing.T) {
	type row struct {
		Text    string
		Bytes   []byte
		Pointer *int
	}
	message := []byte(canal("UPDATE", `[{"text":"abc","bytes":"def","pointer":"1"}]`, `[{"text":"xyz"}]`))
	change := must(must(cdc.NewDecoder(cdc.Table[row]{Name: "items"})).Decode(message))[0].Change
	clear(message)
	change.Row.Bytes[0], *change.Row.Pointer = 'D', 2
	want := cdc.Change[row]{Op: cdc.Update, Row: row{"abc", []byte("Def"), new(2)}, Before: row{"xyz", []byte("def"), new(1)}, HasBefore: true}
	if !reflect.DeepEqual(change, want) {
		t.Errorf("got %v", change)
	}
}

func TestColumnNamesComeFromTagsAndTheTable(t *testing.T) {
	type base struct {
		A int `json:"a1,omitempty" cdc:",required"`
	}
	type row struct {
		Skipped chan int `cdc:"-"`
		base
		B    int `json:"no" cdc:"b1"`
		Type int
		D    int `json:"d"`
	}
	d := must(cdc.NewDecoder(cdc.Table[row]{Name: "t", Columns: map[string]string{"D": "Größe"}}))
	wantText(t, transcript(d, `{"A1":1,"no":9,"b1":2,"type":3,"d":9,"GRÖßE":4}`), "insert {<nil> {1} 2 3 4} bare")
}

func TestAllMistakesInATableAreReportedTogether(t *testing.T) {
	type row struct {
		A int `cdc:"a,primary"`
		B []int
		C int `cdc:"A"`
		D *cdc.Null[int]
	}
	_, err := cdc.NewDecoder(cdc.Table[row]{Name: "a.b.c", Columns: map[string]string{"mony": "x"}, Unsigned: []string{"uid"}, DecimalScale: new(-1)})
	for _, want := range []string{`"primary"`, "field B is a []int", "field D", "two fields read", "database.table", `"mony"`, `"uid"`, "scale is -1"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v lacks %s", err, want)
		}
	}
}

func TestKafkaKeys(t *testing.T) {
	const base64Key = `{"schema":{"fields":[{"field":"id","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"0"}}]},"payload":{"id":"AP//////////"}}`
	for _, c := range []struct{ key, alone, shared string }{
		{`{"id":9007199254740993}`, "9007199254740993", "9007199254740993"},
		{wrapped(`{"ID":7}`), "7", "7"},
		{base64Key, "18446744073709551615", "18446744073709551615"},
		{`{"database":"shop","table":"items","pk.id":7}`, "7", "7"},
		{`["shop","items",[{"id":7}]]`, "7", "7"},
		{`{"database":"shop","table":"other","pk.id":"x"}`, "none", "none"},
		{`{"id":7,"__dbz__physicalTableIdentifier":"server.shop.other"}`, "none", "none"},
		{`{"oid":7}`, "none", "none"},
		{`{"id":7,"line":1}`, "7", "none"},
		{`7`, "7", "error"},
		{`"7"`, "7", "error"},
		{`007`, "7", "error"},
		{wrapped(`7`), "7", "error"},
		{``, "none", "none"},
		{`null`, "none", "none"},
		{`{"id":"seven"}`, "error", "error"},
		{`{"id":7`, "error", "error"},
	} {
		for shared, want := range map[bool]string{false: c.alone, true: c.shared} {
			var row item
			ok, err := must(cdc.NewDecoder(cdc.Table[item]{Name: "items", Shared: shared})).DecodeKey([]byte(c.key), &row)
			got := row.ID.String()
			if err != nil {
				got = "error"
			} else if !ok {
				got = "none"
			}
			if got != want {
				t.Errorf("key %s, shared %v: got %s (%v), want %s", c.key, shared, got, err, want)
			}
		}
	}
}

func TestKeyBytesDifferExactlyWhenKeysDo(t *testing.T) {
	type row struct {
		A     cdc.Null[string] `cdc:",key"`
		B     string           `cdc:",key"`
		C     cdc.ID           `cdc:",key"`
		Other int
	}
	d := must(cdc.NewDecoder(cdc.Table[row]{Name: "t"}))
	rows := []row{
		{}, {A: cdc.NotNull("")}, {A: cdc.NotNull("a"), B: "b"}, {A: cdc.NotNull("ab")}, {B: "ab"},
		{C: cdc.IntID(-1)}, {C: cdc.UintID(1<<64 - 1)},
	}
	for i, a := range rows {
		for j, b := range rows {
			if b.Other = 1; bytes.Equal(d.AppendKey(nil, &a), d.AppendKey(nil, &b)) != (i == j) {
				t.Errorf("keys of %v and %v", a, b)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range shapes {
		f.Add([]byte(c.message))
	}
	for _, c := range spellings {
		f.Add([]byte(c.message))
	}
	for _, form := range forms {
		f.Add(messages(form, "orderdetail")[1])
	}
	table := cdc.Table[anyColumn]{Name: "items", Zone: shanghai}
	seasoned := must(cdc.NewDecoder(table))
	f.Fuzz(func(t *testing.T, message []byte) {
		rows, err := must(cdc.NewDecoder(table)).Decode(message)
		if message != nil && !json.Valid(bytes.TrimPrefix(message, []byte("\ufeff"))) && (err == nil || rows != nil) {
			t.Fatalf("malformed JSON gave %v, %v", rows, err)
		}
		// What a decoder remembers from earlier messages changes nothing.
		for range 2 {
			again, errAgain := seasoned.Decode(message)
			if (err == nil) != (errAgain == nil) || len(rows) != len(again) || len(rows) > 0 && !reflect.DeepEqual(rows, again) {
				t.Fatalf("a new decoder gave %v, %v; a used one %v, %v", rows, err, again, errAgain)
			}
		}
		var row item
		if ok, err := must(cdc.NewDecoder(items)).DecodeKey(message, &row); ok && err != nil {
			t.Fatalf("a key is both read and %v", err)
		}
	})
}
