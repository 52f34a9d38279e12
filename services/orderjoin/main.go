// Command orderjoin joins order lines to their orders from MySQL change events, and keeps paid
// revenue by category.
package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/redis"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

var orderjoin = service.Service[flags]{
	Name:  "orderjoin",
	About: "Joins order lines to their orders from MySQL change events, and keeps paid revenue by category.",
	Build: build,
	Demo:  demo,
}

func main() { orderjoin.Main() }

type flags struct {
	service.WindowFlags `embed:""`

	MySQL        string            `name:"mysql" placeholder:"DSN" help:"Where to look up the orders of late lines, as user:password@tcp(host:3306)/database. Required by run."`
	Redis        string            `placeholder:"ADDR" help:"A cache for those lookups, as HOST:PORT or a redis:// or rediss:// URL."`
	Backfill     string            `enum:"on,off" default:"on" help:"Whether run seeds revenue from the rows that both tables already hold: on or off."`
	PaidStatus   []int64           `placeholder:"N" help:"The statuses of paid orders. Required by run; otherwise 1."`
	OrderTable   string            `default:"ordermain" help:"The table of orders, as [db.]table."`
	DetailTable  string            `default:"orderdetail" help:"The table of order lines, as [db.]table."`
	Column       map[string]string `placeholder:"detail.money=price" mapsep:"," help:"The real name of a column of order or detail."`
	TimeZone     service.Zone      `default:"UTC" help:"The zone of wall-clock times in the tables."`
	DecimalScale *int              `placeholder:"N" help:"The scale of Debezium's base64 decimals, where it sends no schema."`
}

// A row can reach a replica, or become visible, a little after its change event.
const lookupPatience = 5 * time.Second

const cacheTTL = 5 * time.Second

// maxScale is the greatest scale of a DECIMAL, which is MariaDB's.
const maxScale = 38

func build(b *topology.Builder, f *flags, env *service.Env) error {
	s := shop{
		orders: table[order](f, f.OrderTable), lines: table[line](f, f.DetailTable),
		window: f.Window, delay: f.Delay, paid: f.PaidStatus, patience: lookupPatience,
	}
	switch {
	case env.Command == service.Run && f.MySQL == "":
		return errors.New("run needs --mysql DSN, to look up the orders of late lines")
	case env.Command == service.Run && len(s.paid) == 0:
		return errors.New("run needs --paid-status, the statuses that count as revenue, as in --paid-status 1,2")
	case f.DecimalScale != nil && (*f.DecimalScale < 0 || *f.DecimalScale > maxScale):
		return fmt.Errorf("--decimal-scale is %d; want the S of the columns' DECIMAL(P,S), 0 to %d", *f.DecimalScale, maxScale)
	case f.Redis != "" && f.MySQL == "" && env.Command != service.Describe:
		return errors.New("--redis caches the lookups in MySQL, so it needs --mysql DSN")
	case len(s.paid) == 0:
		s.paid = paidStatuses{1}
	}
	if err := s.mapColumns(f.Column); err != nil {
		return err
	}
	var err error
	if f.MySQL == "" || env.Command == service.Describe {
		err = s.useMirror(env)
	} else {
		err = s.useMySQL(f, env)
	}
	if err == nil {
		s.declare(b)
	}
	return err
}

func table[T any](f *flags, name string) cdc.Table[T] {
	return cdc.Table[T]{
		Name: name, Columns: map[string]string{}, Zone: f.TimeZone.Location,
		DecimalScale: f.DecimalScale, ScaleHint: "--decimal-scale",
	}
}

func (s *shop) mapColumns(names map[string]string) error {
	tables := map[string]map[string]string{"order": s.orders.Columns, "detail": s.lines.Columns}
	for name, actual := range names {
		table, column, _ := strings.Cut(name, ".")
		if tables[table] == nil || column == "" {
			return fmt.Errorf("--column has %q; want order.COLUMN=NAME or detail.COLUMN=NAME", name)
		}
		tables[table][column] = actual
	}
	_, ordersErr := cdc.NewDecoder(s.orders)
	_, linesErr := cdc.NewDecoder(s.lines)
	return errors.Join(ordersErr, linesErr)
}

func (s *shop) useMySQL(f *flags, env *service.Env) error {
	db, err := mysql.Open(f.MySQL)
	if err != nil {
		return fmt.Errorf("--mysql: %w", err)
	}
	env.CloseAtExit(db)
	if s.orders, err = mysql.CheckOrRecall(env.Context, db, s.orders, env.StateDir); err != nil {
		return err
	}
	if lines, err := mysql.CheckOrRecall(env.Context, db, s.lines, env.StateDir); err == nil {
		s.lines = lines
	} else if env.Command == service.Run { // on files, the database need only have the orders
		return err
	}
	if env.Command == service.Run && f.Backfill == "on" {
		if s.scanOrders, err = mysql.Scan(db, s.orders); err != nil {
			return err
		}
		if s.scanLines, err = mysql.Scan(db, s.lines); err != nil {
			return err
		}
	}
	if s.findOrders, err = mysql.Lookup(db, s.orders, order.key); err != nil || f.Redis == "" {
		return err
	}
	return s.useRedis(f.Redis, db, env)
}

func (s *shop) useRedis(address string, db *mysql.DB, env *service.Env) error {
	client, err := redis.Open(address)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	env.CloseAtExit(client)
	s.findOrders, err = redis.Cache(client, s.findOrders, redis.CacheOptions{
		// The state directory is named after the namespace and the service.
		Scope: []string{filepath.Base(env.StateDir), db.Location(), s.orders.Name, fmt.Sprint(s.orders.Columns), s.orders.Zone.String()},
		TTL:   cacheTTL,
		Warn:  func(err error) { env.Log.Warn(err.Error()) },
	})
	return err
}

// useMirror looks orders up in the table as the input leaves it.
func (s *shop) useMirror(env *service.Env) error {
	mirror, err := cdc.NewMirror(s.orders, order.key)
	env.Tap(orderInput, mirror.Apply)
	s.findOrders = mirror.Lookup
	if env.Finite {
		s.patience = 0
	}
	return err
}
