package cdc_test

import (
	"encoding/base64"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
)

type anyColumn struct {
	ID, UID cdc.Null[cdc.ID]
	Small   cdc.Null[int8]
	Int     cdc.Null[int64]
	Uint    cdc.Null[uint64]
	Float   cdc.Null[float64]
	Flag    cdc.Null[bool]
	Text    cdc.Null[string]
	Bytes   cdc.Null[[]byte]
	Money   cdc.Null[decimal.Decimal]
	At      cdc.Null[cdc.DateTime]
	Time    cdc.Null[time.Time]
}

func bare(column, value string) string { return fmt.Sprintf(`{%q:%s}`, column, value) }

// typed gives a bare row a schema, of which attributes describes the column.
func typed(column, attributes, value string) string {
	return fmt.Sprintf(`{"schema":{"fields":[{"field":%q,%s}]},"payload":%s}`, column, attributes, bare(column, value))
}

func named(name string) string { return `"optional":true,"name":"io.debezium.time.` + name + `"` }

func scaled(scale int) string {
	return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d"}`, scale)
}

func fromCanal(column, sqlType, value string) string {
	return fmt.Sprintf(`{"data":[%s],"mysqlType":{%q:%q},"type":"INSERT"}`, bare(column, value), column, sqlType)
}

const evening = "2020-06-29 19:42:00"

var spellings = []struct{ message, want string }{
	{bare("id", "9007199254740993"), "9007199254740993"},
	{bare("id", "-9223372036854775808"), "-9223372036854775808"},
	{bare("id", "-9223372036854775809"), "out of range"},
	{bare("id", "18446744073709551616"), "out of range"},
	{bare("id", `"AP//////////"`), "18446744073709551615"},
	{bare("id", `"1000"`), "1000"},
	{bare("id", `"oops"`), "not an integer"},
	{bare("uid", "-1"), "18446744073709551615"},
	{bare("uint", "-2"), "18446744073709551614"},
	{fromCanal("uint", "bigint", `"-2"`), "out of range for uint64"},
	{bare("int", `"five"`), "not an integer"},
	{bare("int", "3.00"), "3"},
	{bare("int", "3.5"), "not an integer"},
	{typed("int", scaled(0), `"AQ=="`), "1"},
	{typed("int", `"name":"io.debezium.data.Bits"`, `"AgE="`), "258"},
	{bare("small", "-128"), "-128"},
	{bare("small", "128"), "out of range for int8"},
	{bare("flag", "true"), "true"},
	{fromCanal("flag", "tinyint(1)", `"0"`), "false"},
	{bare("float", "1.5E2"), "150"},
	{typed("float", scaled(2), `"B88="`), "19.99"},
	{fromCanal("float", "double", `"NaN"`), "not a number"},

	{typed("money", scaled(2), `"B88="`), "19.99"},
	{typed("money", scaled(2), `"/gw="`), "-5.00"},
	{typed("money", scaled(2), `"AIA="`), "1.28"},
	{typed("money", scaled(2), `"1000"`), "-26672.12"},
	{typed("money", scaled(3), "12345.110"), "12345.110"},
	{typed("money", scaled(5000), `"AA=="`), `column money has the scale "5000"`},
	{typed("money", `"type":"string"`, `"1000"`), "1000"},
	{bare("money", `"1000"`), "1000"},
	{bare("money", `"-100"`), "-100"},
	{bare("money", "1.111111101E7"), "11111111.01"},
	{bare("money", `"B88="`), "set Table.DecimalScale"},
	{fromCanal("money", "decimal(5,2)", `"B88="`), "such as 19.99 or 1.5E7"},

	{bare("at", "1593459720000"), evening},
	{bare("at", "1593459720000001"), evening + ".000001"},
	{bare("at", "1593459720120000000"), evening + ".12"},
	{bare("at", "253402300799000"), "9999-12-31 23:59:59"},
	{bare("at", "-30610224000000"), "1000-01-01 00:00:00"},
	{bare("at", "18442"), "2020-06-29 00:00:00"},
	{bare("at", `"2020-06-29T11:42:00Z"`), evening},
	{bare("at", `"2020-06-29T08:12:00-03:30"`), evening},
	{bare("at", "0"), "0000-00-00 00:00:00"},
	{bare("at", `"1970-01-01T00:00:00Z"`), "0000-00-00 00:00:00"},
	{typed("at", named("Timestamp"), "0"), "1970-01-01 00:00:00"},
	{typed("at", named("Timestamp"), "1593459720000000"), "out of range"},
	{typed("at", named("MicroTimestamp"), "1000001"), "1970-01-01 00:00:01.000001"},
	{typed("at", named("NanoTimestamp"), "1000000000"), "1970-01-01 00:00:01"},
	{typed("at", named("IsoTimestamp"), `"2020-06-29T19:42:00Z"`), evening},
	{typed("at", named("IsoDate"), `"2020-06-29Z"`), "2020-06-29 00:00:00"},
	{bare("at", `{"year":2020,"month":6,"day":29,"hour":19,"minute":42,"second":0,"nanos":5000}`), evening + ".000005"},
	{bare("at", `{"year":2020,"month":6,"day":29,"hour":11,"minute":42,"picoseconds":5000000,"offsetSeconds":0}`), evening + ".000005"},
	{bare("at", `{"x":1}`), "not a time such as " + evening},
	{fromCanal("at", "timestamp", `"`+evening+`"`), evening},
	{fromCanal("at", "datetime(3)", `"0000-00-00 00:00:00.000"`), "0000-00-00 00:00:00"},
	{fromCanal("at", "datetime", `"2021-02-29 00:00:00"`), "no such date or time"},
	{bare("time", "1593459720000"), evening + " +0800 CST"},

	{bare("text", "12.50"), "12.50"},
	{typed("text", scaled(2), `"Cg=="`), "0.10"},
	{typed("text", named("Date"), "18442"), "2020-06-29"},
	{typed("text", named("MicroTime"), "64822000000"), "18:00:22"},
	{fromCanal("text", "ENUM('a','it''s')", `"2"`), "it's"},
	{fromCanal("text", "set('a','b','c')", `"5"`), "a,c"},
	{`{"type":"insert","data":{"text":["a","c"]}}`, "a,c"},
	{`{"type":"insert","data":{"text":{"a":1}}}`, `{"a":1}`},
	{bare("bytes", `"/wA="`), "[255 0]"},
	{fromCanal("bytes", "blob", `"ÿ\u0000"`), "[255 0]"},
	{fromCanal("bytes", "text", `"ÿ"`), "[195 191]"},
}

// readColumn returns the one column that a message sets, or why it cannot.
func readColumn(d *cdc.Decoder[anyColumn], message string) (string, error) {
	rows, err := d.Decode([]byte(message))
	if err != nil {
		return "", err
	}
	for _, value := range reflect.ValueOf(rows[0].Change.Row).Fields() {
		if !value.IsZero() {
			return fmt.Sprint(value), nil
		}
	}
	return "", rows[0].Err
}

func TestSpellings(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[anyColumn]{Name: "t", Zone: shanghai, Unsigned: []string{"uid"}}))
	for _, c := range spellings {
		if got, err := readColumn(d, c.message); got != c.want && (err == nil || !strings.HasSuffix(err.Error(), " "+c.want) || !strings.Contains(c.want, " ")) {
			t.Errorf("%s: got %s, %v; want %s", c.message, got, err, c.want)
		}
	}
}

func TestTableSettlesWhatAMessageLeavesOpen(t *testing.T) {
	table := cdc.Table[anyColumn]{Name: "t", Zone: shanghai, DecimalScale: new(2), Types: map[string]string{"AT": "timestamp", "time": "datetime"}}
	d := must(cdc.NewDecoder(table))
	for message, want := range map[string]string{
		`{"type":"insert","data":{"at":"2020-06-29 11:42:00"}}`: evening,
		bare("time", `"2020-06-29T19:42:00Z"`):                  evening + " +0800 CST",
		bare("money", `"1000"`):                                 "-26672.12",
		bare("money", `"10.5"`):                                 "10.5",
		typed("money", scaled(1), `"Cg=="`):                     "1.0",
		fromCanal("money", "decimal(4,0)", `"1000"`):            "1000",
	} {
		wantText(t, must(readColumn(d, message)), want)
	}
}

func TestBase64DecimalsEqualBigIntegers(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[anyColumn]{Name: "t"}))
	rapid.Check(t, func(t *rapid.T) {
		encoded, scale := rapid.SliceOfN(rapid.Byte(), 1, 28).Draw(t, "bytes"), rapid.IntRange(0, 30).Draw(t, "scale")
		n := big.NewInt(int64(int8(encoded[0])))
		for _, b := range encoded[1:] {
			n.Mul(n, big.NewInt(256)).Add(n, big.NewInt(int64(b)))
		}
		want := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		if got, err := readColumn(d, typed("money", scaled(scale), `"`+base64.StdEncoding.EncodeToString(encoded)+`"`)); got != want {
			t.Fatalf("got %s, %v; want %s", got, err, want)
		}
	})
}

func TestTimesEqualPackageTimeAroundTransitions(t *testing.T) {
	const layout = "2006-01-02 15:04:05.999999"
	for _, name := range []string{"America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"} {
		zone := must(time.LoadLocation(name))
		d := must(cdc.NewDecoder(cdc.Table[anyColumn]{Name: "t", Zone: zone}))
		read := func(value string) cdc.DateTime { return must(d.Decode([]byte(bare("at", value))))[0].Change.Row.At.V }
		rapid.Check(t, func(t *rapid.T) {
			around := time.Unix(rapid.Int64Range(3e8, 4e9).Draw(t, "around"), 0).In(zone)
			if start, _ := around.ZoneBounds(); start.Year() > 1980 {
				around = start
			}
			for _, minutes := range rapid.SliceOf(rapid.IntRange(-6000, 6000)).Draw(t, "minutes") {
				u := around.Add(time.Duration(minutes) * (time.Minute + time.Microsecond)).UTC()
				if got := read(`"` + u.Format(time.RFC3339Nano) + `"`); got != cdc.NewDateTime(u.In(zone)) || got.String() != u.In(zone).Format(layout) {
					t.Fatalf("the instant %v is %v", u, got)
				}
				want := must(time.ParseInLocation(layout, u.Format(layout), zone))
				got := read(fmt.Sprint(u.UnixMicro()))
				if !got.Time().Equal(want) || got.String() != u.Format(layout) || got != read(`"`+u.Format(layout)+`"`) {
					t.Fatalf("the wall clock %v is %v, at %v", u, got, got.Time())
				}
			}
		})
	}
}

func TestWallClockInAGapPrintsAsStored(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[anyColumn]{Name: "t", Zone: must(time.LoadLocation("America/New_York"))}))
	wantText(t, must(readColumn(d, bare("at", `"2021-03-14 02:30:00"`))), "2021-03-14 02:30:00")
}
