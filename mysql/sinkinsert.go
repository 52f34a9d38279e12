package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/decimal"
)

const (
	maxStatementBytes = 4 << 20
	// The driver prepares a statement that it cannot interpolate, and then this limit holds.
	maxArguments = 65_535
	// maxNumberBytes bounds the text of a value that is no string, and the quotes of one that is.
	maxNumberBytes = 32
)

// An inserter gathers rows into statements, within one transaction.
type inserter[T any] struct {
	tx      *sql.Tx
	target  *target[T]
	reader  *cdc.ResultReader[T]
	refused map[int64]error
	// next follows the offset of the last row that was written.
	next int64

	offsets   []int64
	arguments []any
	bytes     int
}

func newInserter[T any](tx *sql.Tx, t *target[T], refused map[int64]error, rows int) (*inserter[T], error) {
	reader, err := cdc.NewResultReader(t.table)
	return &inserter[T]{
		tx: tx, target: t, reader: reader, refused: refused,
		offsets: make([]int64, 0, rows), arguments: make([]any, 0, min(rows*len(t.columns), maxArguments)),
	}, err
}

func (in *inserter[T]) add(ctx context.Context, offset int64, row *T) error {
	start, size := len(in.arguments), 0
	arguments, err := in.reader.AppendArguments(in.arguments, row)
	if err == nil {
		size, err = in.target.measure(arguments[start:])
	}
	if err != nil {
		in.refused[offset] = err
		return nil //nolint:nilerr // the row is refused, and the batch goes on
	}
	if len(arguments) > maxArguments || in.bytes+size > min(maxStatementBytes, in.target.room()) {
		if err := in.flush(ctx); err != nil {
			return err
		}
		arguments = append(in.arguments, arguments[start:]...)
	}
	in.offsets, in.arguments, in.bytes = append(in.offsets, offset), arguments, in.bytes+size
	return nil
}

func (in *inserter[T]) flush(ctx context.Context) error {
	err := in.insert(ctx, in.offsets, in.arguments)
	in.offsets, in.arguments, in.bytes = in.offsets[:0], in.arguments[:0], 0
	return err
}

// insert finds refused rows by halving. A statement that fails is undone alone.
func (in *inserter[T]) insert(ctx context.Context, offsets []int64, arguments []any) error {
	if len(offsets) == 0 {
		return nil
	}
	t := in.target
	_, err := in.tx.ExecContext(ctx, t.head+repeated(t.row, len(offsets))+t.tail, arguments...)
	switch {
	case err == nil:
		in.next = offsets[len(offsets)-1] + 1
		return nil
	case !isRefusal(err):
		return err
	case len(offsets) == 1:
		in.refused[offsets[0]] = fmt.Errorf("table %s: %w", t.table.Name, err)
		return nil
	}
	half := len(offsets) / 2
	if err := in.insert(ctx, offsets[:half], arguments[:half*len(t.columns)]); err != nil {
		return err
	}
	return in.insert(ctx, offsets[half:], arguments[half*len(t.columns):])
}

// isRefusal reports whether a row is to blame for err. Anything unknown is waited out instead.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*driver.MySQLError](err)
	if !ok {
		return false
	}
	switch e.Number {
	case 1118, 1265, 1526, 3819, // too large, truncated, in no partition, against a CHECK
		1300, 1366, 3854, 3988, // not in the column's character set
		1643, 1644: // a trigger's SIGNAL
		return true
	}
	class := string(e.SQLState[:2])
	return class == "22" || class == "23" // a data exception, or a broken constraint
}

// room is what a statement's rows may take.
func (t *target[T]) room() int { return t.maxPacket - len(t.head) - len(t.tail) - maxNumberBytes }

// measure returns the most bytes that a row takes in a statement. It refuses what the server
// would round even in strict mode, or answer by hanging up.
func (t *target[T]) measure(row []any) (size int, err error) {
	for i, argument := range row {
		c, exact := &t.columns[i], true
		switch v := argument.(type) {
		case string:
			size += 2 * len(v)
			exact = c.scale < 0 || fitsScale(v, c.scale)
		case []byte:
			size += 2 * len(v)
		case float64:
			exact = c.scale != 0 || v == math.Trunc(v)
		}
		if size += maxNumberBytes; !exact {
			return 0, fmt.Errorf("table %s: column %s is a %s, which would round %v", t.table.Name, c.name, c.sqlType, argument)
		}
	}
	if size > t.room() {
		return 0, fmt.Errorf("table %s: the row may take %d bytes, and the server's max_allowed_packet is %d", t.table.Name, size, t.maxPacket)
	}
	return size, nil
}

// fitsScale leaves text that is no number for the server to refuse.
func fitsScale(number string, scale int) bool {
	if number = strings.TrimSpace(number); strings.ContainsAny(number, "eE") {
		d, err := decimal.Parse([]byte(number))
		if err != nil {
			return true
		}
		number = d.String()
	}
	_, fraction, _ := strings.Cut(number, ".")
	return len(strings.TrimRight(fraction, "0")) <= scale
}
