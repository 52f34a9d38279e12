package cdc_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/decimal"
)

var ids = rapid.OneOf(rapid.Map(rapid.Int64(), cdc.IntID), rapid.Map(rapid.Uint64(), cdc.UintID))

func nullable[T any](values *rapid.Generator[T]) *rapid.Generator[cdc.Null[T]] {
	return rapid.OneOf(rapid.Just(cdc.Null[T]{}), rapid.Map(values, cdc.NotNull[T]))
}

func dateTimes(zone *time.Location) *rapid.Generator[cdc.DateTime] {
	dates := rapid.Map(rapid.Int64Range(-3e16, 25e16), func(n int64) cdc.DateTime { return cdc.NewDateTime(time.UnixMicro(n).In(zone)) })
	return rapid.OneOf(rapid.Just(cdc.DateTime{}), rapid.Just(cdc.ZeroDate()), dates)
}

func roundTrip[T comparable](t *rapid.T, c codec.Codec[T], value T) {
	var back T
	data, err := c.Append(nil, &value)
	if err == nil {
		err = c.Decode(data, &back)
	}
	if err != nil || back != value {
		t.Fatalf("%s: %v became %q, then %v: %v", c.Name(), value, data, back, err)
	}
}

func survivesCodecs[T comparable](t *testing.T, values *rapid.Generator[T]) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		value := values.Draw(t, "value")
		for _, c := range []codec.Codec[T]{codec.JSON[T](), codec.Text[T](), codec.Binary[T](), codec.Key[T]()} {
			roundTrip(t, c, value)
		}
	})
}

func TestValuesSurviveEveryCodec(t *testing.T) {
	survivesCodecs(t, ids)
	survivesCodecs(t, nullable(ids))
	survivesCodecs(t, nullable(rapid.Int64()))
	survivesCodecs(t, nullable(rapid.Uint8()))
	survivesCodecs(t, nullable(rapid.Bool()))
	survivesCodecs(t, nullable(rapid.String().Filter(func(s string) bool { return s != "null" })))
	survivesCodecs(t, dateTimes(time.UTC))
	survivesCodecs(t, rapid.SampledFrom([]cdc.Op{cdc.Insert, cdc.Update, cdc.Delete}))
}

func TestZoneSurvivesBinaryAndIsRestoredAfterJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", rapid.IntRange(-14*3600, 14*3600).Draw(t, "offset"))
		value := dateTimes(zone).Draw(t, "value")
		roundTrip(t, codec.Binary[cdc.DateTime](), value)
		var back cdc.DateTime
		if err := json.Unmarshal(must(json.Marshal(value)), &back); err != nil || back.WallIn(zone) != value {
			t.Fatalf("%v became %v: %v", value, back, err)
		}
		if special := value.IsNull() || value.IsZeroDate(); special != value.Time().IsZero() || !special && cdc.NewDateTime(value.Time()) != value {
			t.Fatalf("the time of %v is %v", value, value.Time())
		}
	})
}

func TestIDsOrderAsNumbers(t *testing.T) {
	keys := codec.Key[cdc.ID]()
	rapid.Check(t, func(t *rapid.T) {
		a, b := ids.Draw(t, "a"), ids.Draw(t, "b")
		x, _ := new(big.Int).SetString(a.String(), 10)
		y, _ := new(big.Int).SetString(b.String(), 10)
		_, signed := a.Int64()
		_, unsigned := a.Uint64()
		if a.Compare(b) != x.Cmp(y) || bytes.Compare(must(keys.Append(nil, &a)), must(keys.Append(nil, &b))) != x.Cmp(y) ||
			signed != x.IsInt64() || unsigned != x.IsUint64() {
			t.Fatalf("%v and %v", a, b)
		}
	})
}

func TestJSONOfARow(t *testing.T) {
	row := line{
		ID: cdc.UintID(1<<64 - 1), OrderID: cdc.NotNull(cdc.IntID(-1)), Money: cdc.NotNull(decimal.New(10, 2)), Amount: cdc.NotNull[int64](3),
		CreateTime: cdc.NewDateTime(time.Date(2020, 6, 29, 19, 42, 0, 12e7, shanghai)),
	}
	const want = `{"id":18446744073709551615,"order_id":-1,"category_id":null,"sku":null,"money":"0.10","amount":3,` +
		`"create_time":"2020-06-29 19:42:00.12","update_time":null}`
	c, buffer := codec.JSON[line](), make([]byte, 0, 512)
	wantText(t, string(must(c.Append(buffer, &row))), want)
	wantText(t, string(must(json.Marshal(row))), want)
}
