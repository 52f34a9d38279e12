package testenv_test

import (
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestNamespaceDeletesOnlyItsOwnTopicsAndGroups(t *testing.T) {
	client, err := kgo.NewClient(kgo.SeedBrokers(testenv.Kafka(t)...), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	create := func(t *testing.T) string {
		name := testenv.Namespace(t) + "orders"
		_, err := admin.CreateTopic(t.Context(), 1, 1, nil, name)
		must(t, err)
		var offsets kadm.Offsets
		offsets.AddOffset(name, 0, 0, -1)
		eventually(t, "the group commits", func() bool { return admin.CommitAllOffsets(t.Context(), name, offsets) == nil })
		return name
	}

	kept, gone := create(t), ""
	t.Run("owner", func(t *testing.T) { gone = create(t) })

	eventually(t, "only the finished test's topic is gone", func() bool {
		topics, err := admin.ListTopics(t.Context())
		must(t, err)
		return topics.Has(kept) && !topics.Has(gone)
	})
	groups, err := admin.ListGroups(t.Context())
	must(t, err)
	if names := groups.Groups(); !slices.Contains(names, kept) || slices.Contains(names, gone) {
		t.Errorf("groups are %v; want %s and not %s", names, kept, gone)
	}
}

func TestMySQLDatabaseIsDroppedAtCleanup(t *testing.T) {
	admin := testenv.MySQLAdmin(t)
	var name string
	exists := func(t *testing.T) (found bool) {
		must(t, admin.QueryRow("SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = ?", name).Scan(&found))
		return found
	}
	t.Run("owner", func(t *testing.T) {
		_, db := testenv.MySQL(t)
		must(t, db.QueryRow("SELECT DATABASE()").Scan(&name))
		if !exists(t) {
			t.Errorf("database %s does not exist", name)
		}
	})
	if exists(t) {
		t.Errorf("database %s outlived its test", name)
	}
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

func replies(conn net.Conn, request, want string) bool {
	if _, err := io.WriteString(conn, request); err != nil {
		return false
	}
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	return err == nil && string(got) == want
}

func TestRedisAnswers(t *testing.T) {
	if !replies(dial(t, testenv.Redis(t)), "PING\r\n", "+PONG\r\n") {
		t.Error("no PONG")
	}
}

func TestProxyForwardsNothingWhileCut(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()

	proxy := testenv.NewProxy(t, echo.Addr().String())
	for range 20 {
		conn := dial(t, proxy.Addr())
		proxy.Restore()
		if !replies(conn, "up", "up") {
			t.Fatal("no echo while the proxy is up")
		}
		proxy.Cut()
		if replies(conn, "old", "old") || replies(dial(t, proxy.Addr()), "new", "new") {
			t.Fatal("an echo came through the cut")
		}
		proxy.Restore()
	}
}

func TestProcessReportsOutputAndExitCode(t *testing.T) {
	p := testenv.Start(t, testenv.Build(t, "./testdata/greeter"), "a", "b c")
	eventually(t, "it greets", func() bool { return p.Stdout() == "[a b c]\n" })
	p.Signal(os.Interrupt)
	if code := p.Wait(time.Minute); code != 3 || p.Stderr() != "goodbye" {
		t.Errorf("exit code %d, standard error %q; want 3 and goodbye", code, p.Stderr())
	}
}

func TestProcessIsKilledAtCleanup(t *testing.T) {
	var p *testenv.Process
	t.Run("owner", func(t *testing.T) { p = testenv.Start(t, testenv.Build(t, "./testdata/greeter")) })
	select {
	case <-p.Exited():
	default:
		t.Error("the process outlived its test")
	}
}
