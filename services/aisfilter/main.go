// Command aisfilter keeps the ship positions whose vessel is listed in a MySQL table, and writes
// them to MySQL.
package main

import (
	"cmp"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/mysql/binlog"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var aisfilter = service.Service[flags]{
	Name:  "aisfilter",
	About: "Keeps the ship positions whose vessel is listed in a MySQL table, and writes them to MySQL.",
	Build: build,
	Demo:  demo,
}

func main() { aisfilter.Main() }

type flags struct {
	MySQL         string `name:"mysql" placeholder:"DSN" help:"Where both tables are, as user:password@tcp(host:3306)/database. Required by run."`
	VesselTable   string `default:"vessel_info_main" help:"The table whose mmsi column is the list, as [db.]table."`
	PositionTable string `default:"ais_position" help:"The table for matched positions, as [db.]table, created if absent; off for none."`
}

const positionInput, vesselInput, matchedName = "ais", "vessels", "aisfilter.matched"

// The matched topic is written as it came, and read back as rows.
var (
	matchedTopic = topology.NewTopic(matchedName, codec.Text[mmsi](), codec.Bytes)
	matchedRows  = topology.NewTopic(matchedName, codec.Text[mmsi](), rowCodec)
)

func filter(b *topology.Builder, vessels topology.GlobalTable[mmsi, int]) {
	type match = processors.Joined[sighting, int]
	sightings := topology.ReadBytes(b, positionInput).FlatMap(sight).Rekey(sighting.ship)
	listed := processors.JoinGlobal(sightings, vessels, sighting.ship)
	listed.Map(func(_ mmsi, m match) []byte { return m.Left.message }).To(matchedTopic)
}

func build(b *topology.Builder, f *flags, env *service.Env) error {
	if env.Command == service.Local || env.Command == service.DemoRun {
		list, err := listFromEvents(b, f.VesselTable, env.Log)
		if err == nil {
			filter(b, list)
		}
		return err
	}
	if env.Command == service.Run && f.MySQL == "" {
		return errors.New("run needs --mysql DSN, where the list of vessels is")
	}
	server, err := binlog.Open(cmp.Or(f.MySQL, "/unused"), env.Log) // only run connects
	if err != nil {
		return fmt.Errorf("--mysql: %w", err)
	}
	env.CloseAtExit(server)

	vessels := cdc.Table[vessel]{Name: f.VesselTable}
	filter(b, topology.NewGlobalTable(b, vesselInput, binlog.Counts(server, vessels, vessel.listing)))
	if env.Command == service.Run {
		if err := unlessOutage(env, binlog.Check(env.Context, server, vessels)); err != nil {
			return err
		}
	}
	if f.PositionTable == "off" || f.PositionTable == "" {
		return nil
	}
	sink, err := mysql.NewSink[mmsi](server.DB(), cdc.Table[row]{Name: f.PositionTable}, mysql.CreateIfAbsent(rowColumns))
	if err != nil {
		return err
	}
	processors.WriteTo(b, matchedRows, "positions", sink)
	if env.Command == service.Run {
		return unlessOutage(env, sink.Check(env.Context))
	}
	return nil
}

// unlessOutage lets the service start while MySQL is down. Its checks are repeated once it is back.
func unlessOutage(env *service.Env, err error) error {
	if binlog.IsOutage(err) {
		env.Log.Warn("starting without MySQL; positions wait for it", zap.Error(err))
		return nil
	}
	return err
}
