package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

const (
	heartbeatPeriod = 200 * time.Millisecond
	// After silenceLimit without a heartbeat, the tables are not current; after linkTimeout, the
	// link is given up.
	silenceLimit = time.Second
	linkTimeout  = 10 * time.Second
	// readAhead bounds memory: an event is up to 8 KB, or one row, or one compressed transaction.
	readAhead = 256
)

var errLink = errors.New("the binlog connection failed")

// A link is a connection that receives the binlog.
type link struct {
	// events is closed when the link ends, and then err says why.
	events chan *replication.BinlogEvent
	err    error
	close  func()
	ctx    context.Context
}

// HandleEvent is called by go-mysql, on its goroutine.
func (l *link) HandleEvent(e *replication.BinlogEvent) error {
	select {
	case l.events <- e:
		return nil
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

// connect starts to receive the binlog. It decodes the rows of the tables that wanted, which may
// be nil, asks for.
func (s *Server) connect(ctx context.Context, server facts, from Position, wanted func(database, table []byte) bool) (*link, error) {
	ctx, cancel := context.WithCancel(ctx)
	l := &link{events: make(chan *replication.BinlogEvent, readAhead), ctx: ctx}
	config := replication.BinlogSyncerConfig{
		ServerID: 1<<31 | rand.Uint32(), // the server drops the older of two links with one id
		Flavor:   wire.MySQLFlavor, Host: s.config.Addr, User: s.config.User, Password: s.config.Passwd,
		TimestampStringLocation: time.UTC, RenderJSONAsMySQLText: true, VerifyChecksum: true,
		HeartbeatPeriod: heartbeatPeriod, ReadTimeout: linkTimeout, DisableRetrySync: true, DiscardGTIDSet: true,
		Logger: slog.New(slog.DiscardHandler), EventCacheCount: 1, SynchronousEventHandler: l,
		// Once the context has ended this refuses to dial, which keeps go-mysql from killing its
		// connection by an id that, after a restart, is somebody else's.
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: cmp.Or(s.config.Timeout, linkTimeout)}).DialContext(ctx, s.config.Net, s.config.Addr)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
		RowsEventDecodeFunc: func(e *replication.RowsEvent, data []byte) error {
			at, err := e.DecodeHeader(data)
			if err != nil || wanted == nil || !wanted(e.Table.Schema, e.Table.Table) {
				return err
			}
			return e.DecodeData(at, data)
		},
	}
	if server.maria {
		config.Flavor = wire.MariaDBFlavor
	}
	if server.tls || !s.config.AllowFallbackToPlaintext {
		config.TLSConfig = s.config.TLS
	}
	syncer := replication.NewBinlogSyncer(config)
	stream, err := syncer.StartSync(wire.Position{Name: from.File, Pos: from.Offset})
	if err != nil {
		cancel()
		syncer.Close()
		return nil, explainLink(err, server, from)
	}
	var done sync.WaitGroup
	done.Go(func() {
		_, err := stream.GetEvent(ctx) // events go to HandleEvent, so this returns only an error
		cancel()
		syncer.Close()
		l.err = explainLink(err, server, from)
		close(l.events)
	})
	l.close = func() {
		cancel()
		done.Wait()
	}
	return l, nil
}

func explainLink(err error, server facts, from Position) error {
	if e, ok := errors.AsType[*replication.EventError](err); ok { // its own text holds the row
		return lost("the %v that ends at offset %d cannot be decoded: %s", e.Header.EventType, e.Header.LogPos, e.Err)
	}
	refusal, ok := errors.AsType[*wire.MyError](err)
	if !ok {
		return fmt.Errorf("%w: %w", errLink, err)
	}
	switch refusal.Code {
	case sqlkit.LoginDenied, sqlkit.PrivilegeNeeded: // the same login has just worked for SQL
		return fmt.Errorf("the user may not read the binlog; run GRANT REPLICATION SLAVE ON *.* TO %s", server.account)
	case sqlkit.BinlogUnread:
		return lost("the server cannot send its binlog from %v on (%s)", from, refusal.Message)
	}
	return fmt.Errorf("reading the binlog: %w", &driver.MySQLError{Number: refusal.Code, Message: refusal.Message})
}
