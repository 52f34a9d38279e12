package workload

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	matchedTopic = "aisfilter.matched"

	// One ship in ten is listed.
	ships, listedEvery, positionsPerSecond = 100_000, 10, 10_000
)

var aisfilter = Workload{
	Name: "aisfilter", Rows: 4_000_000,
	Inputs:  []string{"ais"},
	Outputs: []Topic{{Name: matchedTopic}},
	Flags:   func(dsn string) []string { return []string{"--mysql", dsn, "--position-table", "off"} },
	Generate: func(seed uint64, rows int) Dataset {
		random := rand.New(rand.NewPCG(seed, 3))
		events := newEvents(random, rows, positionsPerSecond, rand.NewZipf(random, 1.1, 50, ships-1))
		sortBySending(events)
		return &sea{seed, events}
	},
}

type sea struct {
	seed   uint64
	events []event
}

// mmsi gives every fiftieth ship a short number, which is sent with leading zeros.
func mmsi(ship int32) int {
	if ship%50 == 0 {
		return 2_000_000 + int(ship)
	}
	return 201_000_000 + int(ship)*5501
}

func listed(ship int32) bool { return ship%listedEvery == 0 }

func (s *sea) Load(ctx context.Context, db *sql.DB) error {
	var rows []string
	for ship := range int32(ships) {
		if listed(ship) {
			rows = append(rows, fmt.Sprintf("(%d,%d)", ship, mmsi(ship)))
		}
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE vessel_info_main (id BIGINT PRIMARY KEY, mmsi BIGINT)"); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "INSERT INTO vessel_info_main VALUES "+strings.Join(rows, ","))
	return err
}

func (s *sea) position(i int) []byte {
	e := s.events[i]
	bits := rand.NewPCG(s.seed, uint64(i))
	upTo := func(n uint64) uint64 { return bits.Uint64() % n }
	clock := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.DateTime) }
	return fmt.Appendf(make([]byte, 0, 224),
		`{"mmsi":"%09d","heading":"%d","rot":"%d","course":"%d.%d","lon":%d.%06d,"lat":%d.%06d,"time":"%s","create_at":"%s","speed":"%d.%d","status":"%d"}`,
		mmsi(e.key), upTo(360), upTo(20), upTo(360), upTo(10), 100+e.key%60, upTo(1e6), e.key%50, upTo(1e6),
		clock(e.time), clock(e.sent), upTo(25), upTo(10), upTo(9))
}

func (s *sea) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for i := range s.events {
			if !yield(Record{Topic: "ais", Partition: roundRobin(i), Value: s.position(i)}) {
				return
			}
		}
	}
}

// Check wants each position of a listed ship once, unchanged, and no other.
func (s *sea) Check(outputs iter.Seq[Record]) error {
	type position struct {
		mmsi   string
		digest uint64
	}
	seed := maphash.MakeSeed()
	got, want := map[position]int{}, map[position]int{}
	for i, e := range s.events {
		if listed(e.key) {
			want[position{fmt.Sprintf("%09d", mmsi(e.key)), maphash.Bytes(seed, s.position(i))}]++
		}
	}
	err := checkEach(outputs, map[string]func(Record) error{matchedTopic: func(r Record) error {
		got[position{string(r.Key), maphash.Bytes(seed, r.Value)}]++
		return nil
	}})
	return cmp.Or(err, sameTotals("number of copies", got, want))
}
