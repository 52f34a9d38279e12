package mysql_test

import (
	"fmt"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

// This copies a table to a topic, and the topic to another table. MySQL is first contacted when
// the topology runs.
func ExampleNewSink() {
	type product struct {
		SKU  string `json:"sku" cdc:"sku,key"`
		Name string `json:"name"`
	}
	db := must(mysql.Open("app:secret@tcp(127.0.0.1:3306)/shop"))
	defer db.Close()
	scanner := must(mysql.Scan(db, cdc.Table[product]{Name: "products"}))
	sink := must(mysql.NewSink[string](db, cdc.Table[product]{Name: "catalogue"},
		mysql.Upsert(), mysql.CreateIfAbsent("sku VARCHAR(32) PRIMARY KEY, name TEXT")))

	products := topology.NewTopic("products", codec.String, codec.JSON[product]())
	built, err := topology.Build("catalogue", func(b *topology.Builder) {
		processors.Scan(b, "scan", scanner).Rekey(func(p product) string { return p.SKU }).To(products)
		processors.WriteTo(b, products, "rows", sink)
	})
	fmt.Println(built.Name(), err)
	// Output: catalogue <nil>
}
