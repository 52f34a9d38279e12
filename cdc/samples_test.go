package cdc_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
)

type order struct {
	ID         cdc.ID           `json:"oid" cdc:",key"`
	CreateTime cdc.DateTime     `json:"create_time"`
	Total      decimal.Decimal  `json:"total_money"`
	Status     cdc.Null[int64]  `json:"status" cdc:",required"`
	UpdateTime cdc.DateTime     `json:"update_time"`
	Province   cdc.Null[string] `json:"province"`
	City       cdc.Null[string] `json:"city"`
}

type line struct {
	ID         cdc.ID                    `json:"id" cdc:",key"`
	OrderID    cdc.Null[cdc.ID]          `json:"order_id" cdc:",required"`
	Category   cdc.Null[int64]           `json:"category_id"`
	SKU        cdc.Null[cdc.ID]          `json:"sku"`
	Money      cdc.Null[decimal.Decimal] `json:"money" cdc:",required"`
	Amount     cdc.Null[int64]           `json:"amount"`
	CreateTime cdc.DateTime              `json:"create_time"`
	UpdateTime cdc.DateTime              `json:"update_time"`
}

const samples = "../testdata/orders"

var forms = []string{
	"canal-single", "canal-multirow", "canal-noise", "canal-changes", "maxwell",
	"debezium-schema", "debezium-changes", "debezium-timestamp-columns",
	"debezium-noschema-string", "debezium-noschema-base64", "debezium-unwrapped",
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var shanghai = must(time.LoadLocation("Asia/Shanghai"))

func messages(form, table string) [][]byte {
	data := must(os.ReadFile(filepath.Join(samples, form, table+".jsonl")))
	return bytes.Split(bytes.TrimSpace(data), []byte("\n"))
}

func shopTable[T any](form, name string) cdc.Table[T] {
	table := cdc.Table[T]{Name: name, Zone: shanghai}
	if form == "debezium-noschema-base64" {
		table.DecimalScale = new(2)
	}
	return table
}

// replay applies a topic to an empty table. Each before-image must be the row
// that the table held.
func replay[T comparable](t *testing.T, table cdc.Table[T], topic [][]byte) map[string]T {
	t.Helper()
	d, held := must(cdc.NewDecoder(table)), map[string]T{}
	for _, message := range topic {
		for _, row := range must(d.Decode(message)) {
			change := row.Change
			key := string(d.AppendKey(nil, &change.Row))
			switch {
			case row.Err != nil:
				t.Fatal(row.Err)
			case change.Op == cdc.Update && (!change.HasBefore || change.Before != held[key]):
				t.Errorf("update from %v; the row was %v", change.Before, held[key])
			case change.Op == cdc.Delete && change.Row != held[key]:
				t.Errorf("delete of %v; the row was %v", change.Row, held[key])
			}
			if held[key] = change.Row; change.Op == cdc.Delete {
				delete(held, key)
			}
		}
	}
	return held
}

func wantRows[T comparable](t *testing.T, held map[string]T, want []T) {
	t.Helper()
	got := map[T]bool{}
	for _, row := range held {
		got[row] = true
	}
	for _, row := range want {
		if !got[row] {
			t.Errorf("no row %v in %v", row, got)
		}
	}
	if len(held) != len(want) || len(want) == 0 {
		t.Errorf("got %d rows, want %d", len(held), len(want))
	}
}

func TestEveryFormGivesTheSameShop(t *testing.T) {
	var shop struct {
		Orders []order `json:"ordermain"`
		Lines  []line  `json:"orderdetail"`
	}
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(samples, "shop.json"))), &shop); err != nil {
		t.Fatal(err)
	}
	for i, o := range shop.Orders {
		shop.Orders[i].CreateTime, shop.Orders[i].UpdateTime = o.CreateTime.WallIn(shanghai), o.UpdateTime.WallIn(shanghai)
	}
	for i, l := range shop.Lines {
		shop.Lines[i].CreateTime, shop.Lines[i].UpdateTime = l.CreateTime.WallIn(shanghai), l.UpdateTime.WallIn(shanghai)
	}
	if got := shop.Orders[0].CreateTime.Time().Unix(); got != 1593430920 {
		t.Fatalf("19:42 in Shanghai is %d", got)
	}
	for _, form := range forms {
		t.Run(form, func(t *testing.T) {
			orders, lines := shopTable[order](form, "ordermain"), shopTable[line](form, "shop.orderdetail")
			wantRows(t, replay(t, orders, messages(form, "ordermain")), shop.Orders)
			wantRows(t, replay(t, lines, messages(form, "orderdetail")), shop.Lines)

			orders.Shared, lines.Shared = true, true
			both := append(messages(form, "ordermain"), messages(form, "orderdetail")...)
			wantRows(t, replay(t, orders, both), shop.Orders)
			wantRows(t, replay(t, lines, both), shop.Lines)
		})
	}
}

func TestBase64DecimalWithoutScaleNamesTheRemedy(t *testing.T) {
	d := must(cdc.NewDecoder(cdc.Table[line]{Name: "orderdetail", ScaleHint: "--decimal-scale"}))
	for _, message := range messages("debezium-noschema-base64", "orderdetail") {
		err := must(d.Decode(message))[0].Err
		if !errors.Is(err, cdc.ErrNoScale) || !strings.Contains(err.Error(), "--decimal-scale") {
			t.Errorf("got %v", err)
		}
	}
}

func TestDecodingAllocatesNothingButStrings(t *testing.T) {
	for _, form := range forms {
		d, topic := must(cdc.NewDecoder(shopTable[line](form, "orderdetail"))), messages(form, "orderdetail")
		allocations := testing.AllocsPerRun(5, func() {
			for _, message := range topic {
				must(d.Decode(message))
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", form, allocations)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, form := range forms {
		b.Run(form, func(b *testing.B) {
			d, topic := must(cdc.NewDecoder(shopTable[line](form, "orderdetail"))), messages(form, "orderdetail")
			rows := 0
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				rows += len(must(d.Decode(topic[i%len(topic)])))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(max(rows, 1)), "ns/row")
		})
	}
}
