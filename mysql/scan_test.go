package mysql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
	"github.com/millrace-go/millrace/topology"
)

const scannedRows = 4500

// fill inserts a row for each n below scannedRows.
func fill(t *testing.T, db *sql.DB, expressions string) {
	t.Helper()
	exec(t, db, fmt.Sprintf("INSERT INTO t WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 99) "+
		"SELECT %s FROM (SELECT x.i * 100 + y.i AS n FROM d x, d y) numbers WHERE n < %d", expressions, scannedRows))
}

func TestScanReadsEachRowOnceWhateverTheKey(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{"k BIGINT PRIMARY KEY", "CAST(n AS SIGNED) - 3000"},
		{"k BIGINT UNSIGNED PRIMARY KEY", "18446744073709551615 - n"},
		{"k DECIMAL(30,2) PRIMARY KEY", "100000000000000000000 + n / 100"},
		{"k VARCHAR(9) CHARSET latin1 PRIMARY KEY", "CONCAT(ELT(1 + n % 3, 'é', 'Z', ''''), n)"},
		{"k BINARY(16) NOT NULL UNIQUE", "UNHEX(LEFT(SHA2(n, 256), 32))"},
		{"a INT, b DATETIME(3), PRIMARY KEY (b, a)", "n DIV 3, '2020-01-01' + INTERVAL n % 3 * 1000 MICROSECOND"},
	} {
		dsn, server := testenv.MySQL(t)
		exec(t, server, "CREATE TABLE t (v INT, "+c[0]+")")
		fill(t, server, "NULLIF(n, 7), "+c[1])
		seen, unreadable := map[int]int{}, ""
		for cursor, more := "", true; more; more = cursor != "" {
			db := open(t, dsn) // the cursor is all that a restart keeps
			page := must(must(mysql.Scan(db, cdc.Table[cell[int]]{Name: "t"}))(t.Context(), cursor))
			for _, row := range page.Rows {
				if seen[row.V]++; seen[row.V] > 1 {
					t.Fatalf("%s: row %d was read twice", c[0], row.V)
				}
			}
			for _, row := range page.Unreadable {
				unreadable += string(row.Value)
			}
			cursor = page.Next
		}
		if len(seen) != scannedRows-1 || unreadable != `{"v":null}` {
			t.Errorf("%s: read %d rows, and not %s", c[0], len(seen), unreadable)
		}
	}
}

func TestScanStopsWithoutAKeyToResumeBy(t *testing.T) {
	for _, key := range []string{"k INT", "k INT UNIQUE", "k ENUM('b', 'a') PRIMARY KEY"} {
		dsn, server := testenv.MySQL(t)
		exec(t, server, "CREATE TABLE t (v INT, "+key+")")
		_, err := must(mysql.Scan(open(t, dsn), cdc.Table[cell[int]]{Name: "t"}))(t.Context(), "")
		if !topology.Stops(err) || !strings.Contains(err.Error(), "primary key") {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
