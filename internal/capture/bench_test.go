package capture_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"
	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/millrace-go/millrace/internal/capture"
	"github.com/millrace-go/millrace/internal/replica"
	"github.com/millrace-go/millrace/internal/testenv"
)

// BenchmarkCapture reads a backlog of order lines, a thousand to a transaction, from start to
// last commit. Run it with -benchtime 1x.
func BenchmarkCapture(b *testing.B) {
	const rows = 500_000
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	kafka, namespace := []kgo.Opt{kgo.SeedBrokers(testenv.Kafka(b)...)}, testenv.Namespace(b)
	dsn, db := testenv.MySQL(b)
	columns := []string{"id", "order_id", "category_id", "sku", "money", "amount", "create_time", "update_time"}
	testenv.Exec(b, db, `CREATE TABLE t (id BIGINT PRIMARY KEY, order_id BIGINT, category_id INT, sku BIGINT, money DECIMAL(12,2),
		amount INT, create_time DATETIME, update_time DATETIME)`)

	// catchUp returns the position that a capture reaches.
	catchUp := func(name string) string {
		ctx, cancel := context.WithCancel(b.Context())
		defer cancel()
		core, logs := observer.New(zap.InfoLevel)
		server, err := replica.Open(dsn, zap.New(core, zap.Hooks(func(e zapcore.Entry) error {
			if e.Message == "caught up" {
				cancel()
			}
			return nil
		})))
		must(err)
		defer server.Close()
		table, _ := server.Table("", "t")
		must(capture.Run(ctx, capture.Config{
			Name: namespace + name, Server: server, Routes: []capture.Route{{Table: table, Topic: namespace + name}},
			Kafka: kafka, Partitions: 1, MaxRecordBytes: 1 << 20, TransactionTimeout: time.Minute,
		}))
		return fmt.Sprint(logs.FilterMessage("caught up").All()[0].ContextMap()["at"])
	}
	start := regexp.MustCompile(`(.*):(\d+)`).FindStringSubmatch(catchUp("binlog"))
	for n := 0; n < rows; n += 1000 {
		testenv.Exec(b, db, fmt.Sprintf("INSERT INTO t SELECT n + %d, n DIV 3, n %% 50, n * 7, n / 100, n %% 5, NOW(), NOW() FROM %s", n, thousands(1)))
	}

	// plain calls each with the rows, as go-mysql alone gives them.
	plain := func(each func([]any)) {
		config, _ := driver.ParseDSN(dsn)
		flavor := wire.MySQLFlavor
		if strings.Contains(testenv.Select(b, db, "SELECT VERSION()")[0], "MariaDB") {
			flavor = wire.MariaDBFlavor
		}
		syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
			ServerID: 1<<31 | rand.Uint32(), Flavor: flavor, Host: config.Addr, User: config.User, Password: config.Passwd, Logger: slog.New(slog.DiscardHandler),
		})
		b.Cleanup(syncer.Close)
		offset, _ := strconv.Atoi(start[2])
		stream, err := syncer.StartSync(wire.Position{Name: start[1], Pos: uint32(offset)})
		must(err)
		for read := 0; read < rows; {
			event, err := stream.GetEvent(b.Context())
			must(err)
			if e, ok := event.Event.(*replication.RowsEvent); ok && string(e.Table.Schema) == config.DBName {
				for _, row := range e.Rows {
					each(row)
				}
				read += len(e.Rows)
			}
		}
	}
	measure := func(name string, run func()) {
		b.Run(name, func(b *testing.B) {
			if b.N > 1 {
				b.Skip("there is one backlog; pass -benchtime 1x")
			}
			run()
			b.ReportMetric(rows/b.Elapsed().Seconds(), "rows/s")
		})
	}
	measure("binlog/capture", func() { catchUp("binlog") })
	measure("binlog/go-mysql to Kafka", func() {
		client, err := kgo.NewClient(append(kafka, kgo.DefaultProduceTopic(namespace+"plain"))...)
		must(err)
		defer client.Close()
		_, err = kadm.NewClient(client).CreateTopic(b.Context(), 1, -1, nil, namespace+"plain")
		must(err)
		after, produced := map[string]any{}, kgo.AbortingFirstErrPromise(client)
		event := map[string]any{"before": nil, "after": after, "op": "c", "source": map[string]any{"db": "shop", "table": "t"}}
		plain(func(row []any) {
			for i, value := range row {
				after[columns[i]] = value
			}
			value, err := json.Marshal(event)
			must(err)
			client.Produce(b.Context(), &kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, row[0]), Value: value}, produced.Promise())
		})
		must(produced.Err())
	})
	measure("binlog/go-mysql only decoding", func() { plain(func([]any) {}) })
	measure("snapshot/capture", func() { catchUp("snapshot") })
}
