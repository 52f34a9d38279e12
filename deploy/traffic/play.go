package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	wordsTopic, callsTopic, positionsTopic = "words", "cti", "ais"

	unpaid, paid, refunded = 0, 1, 2
	firstShip, ships       = 219000100, 8
	// lateBy is longer than the services' default window and delay together.
	lateBy = 15 * time.Second
)

func play(ctx context.Context, client *kgo.Client, db *sql.DB, every time.Duration) error {
	var last int64
	if err := db.QueryRowContext(ctx, "SELECT COALESCE(MAX(oid), 0) FROM ordermain").Scan(&last); err != nil {
		return fmt.Errorf("%w; run the prepare command first", err)
	}
	for n := last + 1; ; n++ {
		now := time.Now().UTC()
		if err := errors.Join(transact(ctx, db, rowChanges(n, now)), client.ProduceSync(ctx, records(now)...).FirstErr()); err != nil {
			return err
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return nil
		}
	}
}

func oneOf[T any](choices ...T) T { return choices[rand.IntN(len(choices))] }

func sometimesLate(now time.Time) time.Time {
	if rand.IntN(25) == 0 {
		return now.Add(-lateBy)
	}
	return now
}

type statement struct {
	text string
	args []any
}

// rowChanges places order n, pays or refunds earlier ones, and now and then lists or unlists a vessel.
func rowChanges(n int64, now time.Time) (changes []statement) {
	add := func(text string, args ...any) { changes = append(changes, statement{text, args}) }
	const mostLines = 3
	stamp, total := now.Format(time.DateTime), 0
	var lines []statement
	for i := range 1 + rand.Int64N(mostLines) {
		cents, amount := 100+rand.IntN(4000), 1+rand.IntN(3)
		total += cents * amount
		lines = append(lines, statement{
			"INSERT INTO orderdetail (id, order_id, category_id, sku, money, amount, create_time, update_time) VALUES (?, ?, ?, ?, ? / 100, ?, ?, ?)",
			[]any{n*mostLines + i, n, 1 + rand.IntN(5), 600 + rand.IntN(100), cents, amount, sometimesLate(now).Format(time.DateTime), stamp},
		})
	}
	add("INSERT INTO ordermain (oid, create_time, total_money, status, update_time, city) VALUES (?, ?, ? / 100, ?, ?, ?)",
		n, stamp, total, oneOf(paid, paid, unpaid), stamp, oneOf("Chengdu", "Hangzhou", "Lisbon", "Nairobi", "Osaka"))
	changes = append(changes, lines...)

	const move = "UPDATE ordermain SET status = ?, update_time = ? WHERE oid = ? AND status = ?"
	add(move, paid, stamp, n-50, unpaid)
	if n%20 == 0 {
		add(move, refunded, stamp, n-100, paid)
	}
	if n%50 == 1 {
		add("DELETE FROM vessel_info_main WHERE mmsi = ?", firstShip+rand.IntN(ships))
		add("INSERT IGNORE INTO vessel_info_main VALUES (?)", firstShip+rand.IntN(ships))
	}
	return changes
}

func transact(ctx context.Context, db *sql.DB, statements []statement) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, s := range statements {
		if _, err := tx.ExecContext(ctx, s.text, s.args...); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}

func records(now time.Time) []*kgo.Record {
	record := func(topic, key, format string, args ...any) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte(key), Value: fmt.Appendf(nil, format, args...)}
	}
	word, agent, ship := oneOf("mill", "race", "water", "wheel", "sluice", "weir"), fmt.Sprint("agent-", rand.IntN(10)), fmt.Sprint(firstShip+rand.IntN(ships))
	return []*kgo.Record{
		record(wordsTopic, word, "%d,%s", sometimesLate(now).UnixMilli(), word),
		record(callsTopic, agent, `{"mainType":1,"extType":2,"vccId":"acme","modeParm":%q,"state":%q,"timestamp":%d}`,
			agent, oneOf("ready", "ringing", "talking", "wrap-up"), sometimesLate(now).UnixMilli()),
		record(positionsTopic, ship, `{"mmsi":%q,"lon":%.5f,"lat":%.5f,"speed":"%.1f","time":%q}`,
			ship, 10+rand.Float64(), 56+rand.Float64(), 8+4*rand.Float64(), now.Format(time.DateTime)),
	}
}
