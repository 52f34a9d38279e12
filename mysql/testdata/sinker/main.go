// Command sinker copies the topic "visits" to another topic, and that to MySQL.
package main

import (
	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

type visit struct {
	N    int    `json:"n"`
	Page string `json:"page"`
}

type flags struct {
	DSN string
}

func build(b *topology.Builder, f *flags, _ *service.Env) error {
	db, err := mysql.Open(f.DSN)
	if err != nil {
		return err
	}
	sink, err := mysql.NewSink[string](db, cdc.Table[visit]{Name: "visits"})
	copied := topology.NewTopic("copied", codec.String, codec.JSON[visit]())
	topology.Read(b, topology.NewTopic("visits", codec.String, codec.JSON[visit]())).To(copied)
	processors.WriteTo(b, copied, "rows", sink)
	return err
}

func main() { service.Service[flags]{Name: "sinker", Build: build}.Main() }
