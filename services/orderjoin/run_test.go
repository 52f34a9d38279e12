package main

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestKillInMidTransactionLosesAndRepeatsNothing(t *testing.T) {
	s := newSite(t)
	history := shoptest.Generate(shoptest.Hostile(7, 100_000))
	l := layout{shoptest.Canal, map[shoptest.Table]int{orderInput: 3, lineInput: 5}}
	s.must(history.Load(t.Context(), s.db))
	for table, partitions := range l.partitions {
		s.createInput(string(table), partitions)
	}
	// Without idleness, which lines are late follows from the input alone.
	const neverIdle = "--idle-timeout=1h"
	victimDir, survivorDir := t.TempDir(), t.TempDir()
	victim, survivor := s.start(victimDir, neverIdle), s.start(survivorDir, neverIdle)
	s.await("a group of two", func() bool { g := s.group(); return g.State == "Stable" && len(g.Members) == 2 })
	instance := parse[struct{ Instance string }](t, read(t, victimDir, s.namespace+"orderjoin", "instance.json")).Instance

	var records []*kgo.Record
	for m := range history.Records(l.form) {
		records = append(records, &kgo.Record{Topic: s.namespace + string(m.Table), Partition: m.Partition(l.partitions[m.Table]), Key: m.Key, Value: m.Value})
	}
	s.must(s.client.ProduceSync(t.Context(), records[:len(records)/3]...).FirstErr())
	s.awaitJoined(10_000)
	killed := false
	for chunk := range slices.Chunk(records[len(records)/3:], 1000) {
		s.must(s.client.ProduceSync(t.Context(), chunk...).FirstErr())
		killed = killed || s.killInTransaction(victim, instance)
	}
	if !killed {
		t.Fatal("the victim was never caught with an open transaction")
	}

	// Only the last windows stay open, so the survivor must have taken the victim's tasks.
	changes := 0
	for _, sent := range history.LineChanges() {
		changes += len(sent)
	}
	s.awaitJoined(changes * 9 / 10)
	s.terminate(survivor)
	s.succeeds(s.start(survivorDir, neverIdle, "--drain"))

	sums, err := shoptest.QueryRevenue(t.Context(), s.db, shoptest.Paid)
	s.must(err)
	got := s.outputs()
	if joined := len(got.on(joinedName)); joined != changes || len(sums) == 0 {
		t.Errorf("%d joined records for %d changes, and %d categories in MySQL", joined, changes, len(sums))
	}
	got.expectBatch(t, history, l, sums)
	for key, partition := range s.placed {
		if want := javaPartition(key, 4); partition != want {
			t.Fatalf("the key %s is on partition %d; the Java client puts it on %d", key, partition, want)
		}
	}
}

// killInTransaction watches an instance for a moment. If it opens a transaction that holds
// joined records, and the broker still has it open once the process is frozen, it is killed.
func (s *site) killInTransaction(p *testenv.Process, instance string) bool {
	open := func() bool {
		listed, err := s.admin.ListTransactions(s.Context(), nil, []string{"Ongoing"})
		s.must(err)
		for id := range listed {
			if strings.Contains(id, instance) {
				described, err := s.admin.DescribeTransactions(s.Context(), id)
				s.must(err)
				return described[id].State == "Ongoing" && len(described[id].Topics[s.namespace+joinedName]) > 0
			}
		}
		return false
	}
	for range 100 {
		if !open() {
			time.Sleep(time.Millisecond)
			continue
		}
		p.Signal(syscall.SIGSTOP)
		time.Sleep(300 * time.Millisecond) // for a commit that was already on its way
		if open() {
			p.Signal(syscall.SIGKILL)
			return p.Wait(patience) == -1
		}
		p.Signal(syscall.SIGCONT)
	}
	return false
}

// javaPartition is MurmurHash2 with Kafka's seed, written apart from the client in use.
func javaPartition(key string, partitions uint32) int32 {
	const m = 0x5bd1e995
	data, h := []byte(key), 0x9747b28c^uint32(len(key))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		h = (h ^ binary.LittleEndian.Uint32(append(data, 0, 0, 0))) * m
	}
	h = (h ^ h>>13) * m
	return int32((h ^ h>>15) & 0x7fffffff % partitions)
}

func (s *site) prepare() {
	s.createTables()
	s.createInput(orderInput, 1)
	s.createInput(lineInput, 1)
}

// sendOnTime sends a paid order, and one line with the same id.
func (s *site) sendOnTime(id, second int) {
	s.send(orderInput, orderEvent("insert", orderRow(id, at(second), 1)))
	s.send(lineInput, lineEvent("insert", lineRow(id, id, 8, "1.00", at(second))))
}

func (s *site) sendUndated(id, order int) {
	s.send(lineInput, lineEvent("insert", lineRow(id, order, 7, "1.50", "null")))
}

const lookupFailed = "the lookup failed"

func TestLateLinesWaitOutMySQLWhileOthersFlowEvenAcrossARestart(t *testing.T) {
	s := newSite(t)
	s.prepare()
	s.exec("INSERT INTO ordermain (oid, status) VALUES (10, 1)")
	var proxy *testenv.Proxy
	s.dsn, proxy = testenv.ProxyMySQL(t, s.dsn)
	dir := t.TempDir()
	p := s.start(dir, "--idle-timeout=1h")
	s.sendUndated(1, 10)
	s.awaitJoined(1)

	proxy.Cut()
	s.sendUndated(2, 10)
	s.sendUndated(3, 11)
	s.awaitLog(p, lookupFailed)
	missedBy := time.Now().Add(lookupPatience + time.Second)
	s.sendOnTime(4, 0)
	s.sendOnTime(5, 10)
	s.awaitJoined(2)
	s.await("a miss's patience to pass", func() bool { return time.Now().After(missedBy) })
	s.terminate(p)

	p = s.start(dir, "--idle-timeout=1h")
	s.awaitLog(p, lookupFailed)
	s.sendOnTime(6, 20)
	s.awaitJoined(3)
	if got, want := s.seen.lines(t), []string{"1 insert 10 lookup late", "4 insert 4 window", "5 insert 5 window"}; !slices.Equal(got, want) {
		t.Errorf("during the outage, joined has %q; want %q", got, want)
	}

	s.exec("INSERT INTO ordermain (oid, status) VALUES (11, 1)")
	proxy.Restore()
	s.awaitJoined(5)
	s.terminate(p)
	s.succeeds(s.start(dir, "--drain"))
	s.outputs().expect(t, "7=9.00 8=6.00",
		"1 insert 10 lookup late", "2 insert 10 lookup late", "3 insert 11 lookup late", "4 insert 4 window", "5 insert 5 window", "6 insert 6 window")
	s.seen.expectDead(t)
}

func TestLookupOutlivesAnIdleConnectionAndFindsARowInsertedLater(t *testing.T) {
	s := newSite(t)
	s.prepare()
	s.exec("ALTER TABLE ordermain RENAME COLUMN city TO town")
	s.exec("INSERT INTO ordermain (oid, status, town) VALUES (10, 1, '杭州市')")
	s.dsn += "?wait_timeout=1"
	p := s.start(t.TempDir(), "--column", "order.city=town", "--partitions", "1")
	s.sendUndated(1, 10)
	s.awaitJoined(1)
	s.db.SetMaxOpenConns(1)
	s.await("MySQL to close the idle connection", func() bool {
		var others int
		s.must(s.db.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()").Scan(&others))
		return others == 0
	})

	// Once line 3 is resolved, line 2, which is ahead of it in the same task, has missed.
	s.sendUndated(2, 11)
	s.sendUndated(3, 10)
	s.awaitJoined(2)
	s.exec("INSERT INTO ordermain (oid, status, town) VALUES (11, 0, '杭州市')")
	s.awaitJoined(3)
	s.await("revenue", func() bool { return s.seen.revenue(t)["7"] == "6.00" })
	s.terminate(p)
	s.outputs().expect(t, "7=6.00", "1 insert 10 lookup late", "2 insert 11 lookup late", "3 insert 10 lookup late")
	for _, m := range s.seen.on(joinedName) {
		if !strings.Contains(string(m.Value), `"city":"杭州市"`) {
			t.Errorf("the mapped column is not in %s", m.Value)
		}
	}
}

func TestRunWaitsForItsInputAndCarriesOnAfterADrain(t *testing.T) {
	s := newSite(t)
	s.createTables()
	s.exec("INSERT INTO ordermain (oid, status) VALUES (1, 1)")
	s.createInput(orderInput, 1)
	p := s.start(t.TempDir())
	s.awaitLog(p, s.namespace+lineInput)
	s.createInput(lineInput, 1)
	s.await("the service to join its group", func() bool { return len(s.group().Members) == 1 })
	s.terminate(p)

	s.sendOnTime(1, 0)
	s.succeeds(s.start(t.TempDir(), "--drain"))
	s.outputs().expect(t, "8=2.00", "1 insert 1 window")

	// The stored totals are of status 1 alone, and the stored windows 5s long.
	for flag, named := range map[string]string{"--paid-status=2": "--paid-status was [1]", "--window=6s": "6s"} {
		if p = s.start(t.TempDir(), "--drain", flag); p.Wait(patience) == 0 || !strings.Contains(p.Stderr(), named) {
			t.Errorf("%s was not refused by name: %s", flag, p.Stderr())
		}
	}

	s.send(lineInput, lineEvent("update", lineRow(1, 1, 8, "5.00", at(0))))
	s.sendOnTime(2, 10)
	p = s.start(t.TempDir(), "--idle-timeout", "500ms", "--paid-status", "1,1", "--backfill=off")
	s.awaitJoined(3)
	s.await("revenue", func() bool { return maps.Equal(s.seen.revenue(t), map[string]string{"8": "12.00"}) })
	s.terminate(p)
	if members := s.group().Members; len(members) > 0 {
		t.Errorf("after SIGTERM the group still has %v", members)
	}
	s.succeeds(s.start(t.TempDir(), "--drain"))
	s.outputs().expect(t, "8=12.00", "1 insert 1 window", "1 update 1 lookup late", "2 insert 2 window")
}

func TestUnsignedIDsThatDebeziumWrapsAreRestoredFromTheSchema(t *testing.T) {
	s := newSite(t)
	s.createTables()
	const maxID = "18446744073709551615"
	s.exec("ALTER TABLE ordermain MODIFY oid BIGINT UNSIGNED")
	s.exec("ALTER TABLE orderdetail MODIFY order_id BIGINT UNSIGNED")
	s.exec("INSERT INTO ordermain (oid, status) VALUES (" + maxID + ", 1)")
	lines := []string{lineRow(1, -1, 7, "1.50", at(0)), lineRow(2, -1, 7, "1.50", "null")}
	local(t, []string{orderRow(-1, at(0), 1)}, lines, "--mysql", s.dsn).ok(t).expect(t, "7=6.00", "1 insert "+maxID+" window", "2 insert "+maxID+" lookup late")
}

func TestRunChecksTablesAndColumnsAtStart(t *testing.T) {
	s := newSite(t)
	s.createTables()
	run := func(flags ...string) result {
		return execute(t, append([]string{"run", "--brokers", s.brokers[0], "--namespace", s.namespace, "--paid-status", "1", "--state-dir", t.TempDir()}, flags...)...)
	}
	run("--mysql", s.dsn, "--order-table", "orders").expectStop(t, "orders", "create the table")
	run("--mysql", s.dsn, "--column", "detail.money=price").expectStop(t, "no column price")
	dsn, proxy := testenv.ProxyMySQL(t, s.dsn)
	proxy.Cut()
	run("--mysql", dsn).expectStop(t, fmt.Sprint("MySQL at ", proxy.Addr()), "not available")
}
