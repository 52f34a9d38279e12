package mysql_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
)

type keyed[K comparable] struct {
	Key K `cdc:"k,key"`
}

// wantFound stores keys in a column of the given type, and looks others up.
func wantFound[K comparable](t *testing.T, sqlType, stored string, asked []K, want ...K) {
	t.Helper()
	dsn, server := testenv.MySQL(t)
	exec(t, server, "CREATE TABLE t (k "+sqlType+" UNIQUE)", "INSERT INTO t VALUES "+stored)
	find := must(mysql.Lookup(open(t, dsn), cdc.Table[keyed[K]]{Name: "t"}, func(row keyed[K]) K { return row.Key }))
	wanted := map[K]keyed[K]{}
	for _, key := range want {
		wanted[key] = keyed[K]{key}
	}
	if found, err := find(t.Context(), asked); err != nil || !maps.Equal(found, wanted) {
		t.Errorf("%s: got %v, %v; want %v", sqlType, found, err, want)
	}
}

func TestKeysMatchExactly(t *testing.T) {
	const twins = "(9007199254740992), (9007199254740993)"
	odd, top, minusOne := cdc.IntID(9007199254740993), cdc.UintID(math.MaxUint64), cdc.IntID(-1)
	wantFound(t, "bigint", twins+", (-1)", []cdc.ID{odd, top, odd}, odd)
	wantFound(t, "bigint", twins+", (-1)", []cdc.ID{minusOne, top}, minusOne)
	wantFound(t, "bigint unsigned", "(18446744073709551615), (18446744073709551614)", []cdc.ID{minusOne, top}, top)
	wantFound(t, "bigint", twins+", (0)", []string{"9007199254740993", "x"}, "9007199254740993")
	wantFound(t, "varchar(20)", twins+", ('x')", []int64{9007199254740993, 0}, 9007199254740993)
	wantFound(t, "decimal(20,0)", twins, []uint64{9007199254740993, 5}, 9007199254740993)
	wantFound(t, "int", "(0), (1), (NULL)", []cdc.Null[int32]{{}, cdc.NotNull[int32](1)}, cdc.NotNull[int32](1))
	wantFound(t, "varchar(9)", "('abc'), (''), ('null')", []string{"ABC", "", "null"}, "", "null")
	wantFound(t, "varchar(9) CHARSET latin1", "('é'), ('?')", []string{"é", "北", "\xff"}, "é")
	wantFound(t, "varbinary(9)", "(0xff00), ('a')", []string{"\xff\x00", "A"}, "\xff\x00")
	wantFound(t, "varchar(20)", `('it''s'), ('a\\'), ('b')`, []string{"it's", `a\`, "' OR ''='"}, "it's", `a\`)
}

func TestNullKeysNeedNoServer(t *testing.T) {
	db := open(t, "app:s3cret@unix("+t.TempDir()+"/none.sock)/shop")
	find := must(mysql.Lookup(db, orders, func(o order) cdc.Null[cdc.ID] { return cdc.NotNull(o.ID) }))
	if found, err := find(t.Context(), []cdc.Null[cdc.ID]{{}}); err != nil || len(found) != 0 {
		t.Errorf("got %v, %v", found, err)
	}
	if _, err := find(t.Context(), []cdc.Null[cdc.ID]{{Valid: true}}); !mysql.IsOutage(err) {
		t.Errorf("with a key: got %v", err)
	}
}

func TestLookupRefusesWhatItCannotDo(t *testing.T) {
	_, err := mysql.Lookup(nil, orders, func(order) float64 { return 0 })
	wantSettingError(t, err, "float64")
	_, err = mysql.Lookup(nil, cdc.Table[struct{ A int }]{Name: "t"}, func(r struct{ A int }) int { return r.A })
	wantSettingError(t, err, "0 key columns")
}

func TestIdentifiersAreQuoted(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	exec(t, server, "CREATE TABLE `a``b?` (`select ?` int PRIMARY KEY)", "INSERT INTO `a``b?` VALUES (1), (2)")
	table := cdc.Table[keyed[int]]{Name: "a`b?", Columns: map[string]string{"k": "select ?"}}
	find := must(mysql.Lookup(open(t, dsn), table, func(row keyed[int]) int { return row.Key }))
	if found := must(find(t.Context(), []int{2})); len(found) != 1 || found[2].Key != 2 {
		t.Errorf("got %v", found)
	}
}

func TestBadRowsSpareTheRestOfALargeBatch(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	var rows []string
	var keys []cdc.ID
	for n := range int64(2500) {
		rows, keys = append(rows, fmt.Sprintf("(%d, %[1]d)", n)), append(keys, cdc.IntID(n))
	}
	exec(t, server, "CREATE TABLE orders (oid bigint, status int)", "INSERT INTO orders VALUES (9, 9), "+strings.Join(rows, ","),
		"UPDATE orders SET status = NULL WHERE oid = 1500")
	found, err := must(mysql.Lookup(open(t, dsn), orders, order.key))(t.Context(), append(keys, cdc.IntID(-5)))
	bad, _ := errors.AsType[mysql.RowErrors[cdc.ID]](err)
	if len(found) != 2498 || len(bad.KeyErrors()) != 2 || found[cdc.IntID(2499)].Status != 2499 {
		t.Fatalf("got %d rows and %v", len(found), err)
	}
	wantSettingError(t, err, "key 1500", "status is NULL", "1 more")
	wantSettingError(t, bad[cdc.IntID(9)], "several rows")
}

func TestLookupSeesRowsInsertedLater(t *testing.T) {
	dsn, server := shop(t)
	find := must(mysql.Lookup(open(t, withOptions(dsn, "autocommit=0&sql_select_limit=1")), orders, order.key))
	keys := []cdc.ID{cdc.IntID(1), cdc.IntID(2)}
	before := len(must(find(t.Context(), keys)))
	exec(t, server, "INSERT INTO orders VALUES (2, 0, 0, NULL)")
	if after := len(must(find(t.Context(), keys))); before != 1 || after != 2 {
		t.Errorf("found %d, then %d", before, after)
	}
}

type everyType struct {
	ID                     cdc.ID `cdc:",key"`
	Wall, Stamp, Day, Zero cdc.DateTime
	Price                  decimal.Decimal
	Tiny, Bits             int
	Ratio                  float32
	Name, Size, Tags, Span string
	Empty, Nothing         cdc.Null[string]
	Raw                    []byte
}

func TestRowReadsTheSameAsFromChangeEvents(t *testing.T) {
	dsn, server := testenv.MySQL(t)
	server.SetMaxOpenConns(1)
	exec(t, server, "SET time_zone = '-03:00', sql_mode = ''",
		`CREATE TABLE t (id bigint unsigned PRIMARY KEY, wall datetime(6), stamp timestamp(3), day date, zero datetime NOT NULL,
			price decimal(12,2), tiny tinyint(1), bits bit(16), ratio float, name varchar(9), size enum('s','m'),
			tags set('a','b','c'), span time(3), `+"`empty`"+` char(3), nothing char(3), raw varbinary(9))`,
		`INSERT INTO t VALUES (18446744073709551615, '2020-06-29 19:42:00.000120', '2020-06-29 08:42:00.500', '2020-06-29', 0,
			-5, 5, 258, 3.14, '北京😀', 'm', 'a,c', '-26:00:01.5', '', NULL, 0xff00)`)
	zone := must(time.LoadLocation("Asia/Shanghai"))
	at := func(hour, minute, micros int) cdc.DateTime {
		return cdc.NewDateTime(time.Date(2020, 6, 29, hour, minute, 0, micros*1000, zone))
	}
	want := everyType{
		cdc.UintID(math.MaxUint64), at(19, 42, 120), at(19, 42, 500000), at(0, 0, 0), cdc.ZeroDate(), decimal.New(-500, 2),
		5, 258, 3.14, "北京😀", "m", "a,c", "-26:00:01.5", cdc.NotNull(""), cdc.Null[string]{}, []byte{0xff, 0},
	}

	table := cdc.Table[everyType]{Name: "t", Zone: zone, DecimalScale: new(2)}
	for _, options := range []string{
		"timeout=9s",
		"parseTime=true&loc=America%2FNew_York&time_zone=%27%2B05%3A30%27&tinyInt1IsBool=true&columnsWithAlias=true",
		"charset=latin1&character_set_results=latin1&sql_mode=PAD_CHAR_TO_FULL_LENGTH",
		"collation=gbk_chinese_ci&TIME_ZONE=%27%2B01%3A00%27",
	} {
		find := must(mysql.Lookup(open(t, withOptions(dsn, options)), table, func(row everyType) cdc.ID { return row.ID }))
		if got := slices.Collect(maps.Values(must(find(t.Context(), []cdc.ID{want.ID})))); !reflect.DeepEqual(got, []everyType{want}) {
			t.Errorf("with %s:\n got %v\nwant %v", options, got, want)
		}
	}

	const common = `"ratio":3.14,"name":"北京😀","empty":"","nothing":null,"tiny":5`
	decoder := must(cdc.NewDecoder(must(mysql.Check(t.Context(), open(t, dsn), table))))
	for producer, message := range map[string]string{
		"Canal": `{"table":"t","type":"INSERT","isDdl":false,"data":[{"id":"18446744073709551615","wall":"2020-06-29 19:42:00.000120",
			"stamp":"2020-06-29 19:42:00.500","day":"2020-06-29","zero":"0000-00-00 00:00:00","price":"-5.00","bits":"258",
			"size":"2","tags":"5","span":"-26:00:01.500","raw":"ÿ\u0000",` + common + `}]}`,
		"Maxwell": `{"database":"d","table":"t","type":"insert","data":{"id":18446744073709551615,"wall":"2020-06-29 19:42:00.000120",
			"stamp":"2020-06-29 11:42:00.500","day":"2020-06-29","zero":"0000-00-00 00:00:00","price":-5.00,"bits":258,
			"size":"m","tags":["a","c"],"span":"-26:00:01.500","raw":"/wA=",` + common + `}}`,
		"Debezium": `{"op":"c","source":{"table":"t"},"after":{"id":-1,"wall":1593459720000120,
			"stamp":"2020-06-29T11:42:00.5Z","day":18442,"zero":0,"price":"/gw=","bits":"AgE=",
			"size":"m","tags":"a,c","span":-93601500000,"raw":"/wA=",` + common + `}}`,
	} {
		if got := must(decoder.Decode([]byte(message)))[0]; !reflect.DeepEqual(got.Change.Row, want) {
			t.Errorf("from %s: %v\n got %v\nwant %v", producer, got.Err, got.Change.Row, want)
		}
	}
}
