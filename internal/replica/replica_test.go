package replica

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/testenv"
)

func TestMain(m *testing.M) {
	time.Local = time.FixedZone("the reader's", -7*60*60)
	os.Exit(m.Run())
}

const pairs = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)"

func TestARowIsTheSameFromSnapshotAndBinlogInAnyZone(t *testing.T) {
	r := newRig(t)
	columns := [][3]string{ // type, literal, text
		{"TINYINT", "-128", "-128"}, {"TINYINT UNSIGNED", "255", "255"}, {"SMALLINT UNSIGNED", "65535", "65535"},
		{"MEDIUMINT", "-8388608", "-8388608"}, {"MEDIUMINT UNSIGNED", "16777215", "16777215"}, {"INT(6) ZEROFILL", "42", "42"},
		{"INT UNSIGNED", "4294967295", "4294967295"}, {"BIGINT", "-9223372036854775808", "-9223372036854775808"},
		{"BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"}, {"BOOL", "TRUE", "1"}, {"YEAR", "2155", "2155"}, {"YEAR", "0", "0"},
		{"DECIMAL(12,2)", "-0.1", "-0.10"}, {"DECIMAL(8,2) ZEROFILL", "1.5", "1.50"}, {"DECIMAL(9,0)", "1000", "1000"},
		{"DECIMAL(65,30)", strings.Repeat("9", 35) + ".5", strings.Repeat("9", 35) + ".5" + strings.Repeat("0", 29)},
		{"FLOAT", "1234567.9", "1234567.9"}, {"FLOAT(7,2)", "0.1", "0.1"}, {"DOUBLE", "0.1e0 + 0.2e0", "0.30000000000000004"}, {"DOUBLE", "1e300", "1e+300"},
		{"BIT(1)", "1", "\x01"}, {"BIT(12)", "5", "\x00\x05"}, {"BIT(64)", "~0", strings.Repeat("\xff", 8)},
		{"BINARY(4)", "'a'", "a\x00\x00\x00"}, {"VARBINARY(4)", "x'00ff00'", "\x00\xff\x00"}, {"BLOB", "''", ""},
		{"CHAR(4)", "'a '", "a"}, {"CHAR(200)", "'😀'", "😀"}, {"VARCHAR(300)", "'北京 '", "北京 "}, {"VARCHAR(4)", "''", ""}, {"LONGTEXT", "'x'", "x"},
		{"VARCHAR(4) CHARSET latin1", "'é€'", "é€"}, {"TEXT CHARSET gbk", "'北京'", "北京"}, {"CHAR(4) CHARSET utf16", "'é'", "é"},
		{`ENUM('a','it''s','b\\c,')`, "'it''s'", "it's"}, {`ENUM('a','b\\c,')`, "2", `b\c,`}, {"ENUM('2','1')", "'1'", "1"}, {"SET('a','b','c')", "'c,a'", "a,c"},
		{"DATE", "'1000-01-01'", "1000-01-01"}, {"DATE", "'0000-00-00'", "0000-00-00"}, {"TIME", "'-838:59:59'", "-838:59:59"}, {"TIME(3)", "'-00:00:00.5'", "-00:00:00.500"},
		{"DATETIME", "'2020-06-29 19:42:00'", "2020-06-29 19:42:00"}, {"DATETIME(6)", "'1969-12-31 23:59:59.00001'", "1969-12-31 23:59:59.000010"},
		{"DATETIME(2)", "'0000-00-00'", "0000-00-00 00:00:00.00"}, {"DATETIME", "'2020-00-00 01:02:03'", "2020-00-00 01:02:03"},
		{"TIMESTAMP(3) NULL", "'2020-06-29 19:42:00.1'", "2020-06-29 11:42:00.100"}, {"TIMESTAMP NULL", "0", "0000-00-00 00:00:00"},
		{"JSON", `'{"a": [1, 2.5, null], "bb": "x, \\"y\\": <é>"}'`, `{"a": [1, 2.5, null], "bb": "x, \"y\": <é>"}`},
		{"POINT", "POINT(0, 0)", "\x00\x00\x00\x00\x01\x01" + strings.Repeat("\x00", 19)},
		{"INT AS (c0 + 1) VIRTUAL", "DEFAULT", "-127"}, {"INT INVISIBLE", "7", "7"}, {"INT", "NULL", "NULL"},
	}
	if r.maria {
		const uuid = "123e4567-e89b-12d3-a456-426655440000"
		columns = append(columns, [][3]string{{"UUID", "'" + uuid + "'", uuid}, {"INET6", "'2001:db8::'", "2001:db8::"}, {"INET4", "'10.1.0.0'", "10.1.0.0"}}...)
	}
	var names, definitions, literals []string
	for i, c := range columns {
		names, definitions, literals = append(names, fmt.Sprint("c", i)), append(definitions, fmt.Sprint("c", i, " ", c[0])), append(literals, c[1])
	}
	r.exec("CREATE TABLE t (" + strings.Join(definitions, ", ") + ", INDEX (c0))")
	r.connect(r.dsn + "?parseTime=true&loc=Local&time_zone=%27-03%3A00%27")
	r.catchUp()
	r.exec("SET time_zone = '+08:00', sql_mode = ''", "INSERT INTO t ("+strings.Join(names, ", ")+") VALUES ("+strings.Join(literals, ", ")+")")
	for _, source := range []string{"binlog", "snapshot"} {
		r.catchUp()
		for i, got := range strings.Split(r.copied()[0], "|") {
			if got != columns[i][2] {
				t.Errorf("%s from the %s is %q; want %q", columns[i][0], source, got, columns[i][2])
			}
		}
		r.connect(r.dsn)
	}
}

func TestSnapshotAndBinlogMeetExactlyWhileRowsAreWritten(t *testing.T) {
	for name, grants := range map[string][]string{"with LOCK TABLES": locking, "with only SELECT": minimal} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, pairs)
			dsn := testenv.MySQLUser(t, r.dsn, grants...)
			for round := range 3 {
				stop := r.churn(func(writer, n int) string {
					id := 1000*writer + n/4%50
					return fmt.Sprintf([]string{
						"INSERT INTO t VALUES (%d, 0, 0) ON DUPLICATE KEY UPDATE b = b + 1", "UPDATE t SET a = a + 1 WHERE id = %d",
						"DELETE FROM t WHERE id = %d + 100", "UPDATE IGNORE t SET id = id + 100 WHERE id = %d AND a > 0",
					}[n%4], id)
				})
				r.connect(dsn)
				err := r.read()
				if stop(); !strings.Contains(err.Error(), errCaughtUp.Error()) {
					t.Fatal(err)
				}
				r.wantCopy(round + 1)
			}
		})
	}
}

func TestAnOpenTransactionIsInTheBinlogAndNotTheSnapshot(t *testing.T) {
	r := newRig(t, pairs, "INSERT INTO t VALUES (1, 1, 1)")
	tx, err := r.db.BeginTx(t.Context(), nil)
	if err == nil {
		_, err = tx.ExecContext(t.Context(), "UPDATE t SET a = 2")
	}
	if err != nil {
		t.Fatal(err)
	}
	r.wantCopy(1) // the table cannot be locked
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	r.wantCopy(1)
}

func TestKeyChangesTruncationAndCompressionNeedNoSnapshot(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id INT PRIMARY KEY, a TEXT)", "CREATE TABLE other (t INT)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	r.wantCopy(1)
	r.exec("UPDATE t SET id = id + 10", "REPLACE INTO t VALUES (11, 'c')", "ALTER TABLE other MODIFY t BIGINT", "TRUNCATE other", "CREATE INDEX i ON t (a(3))")
	r.wantCopy(1)
	r.exec("/* nightly */ truncate table `t`", "BEGIN", "INSERT INTO t VALUES (3, 'x')", "SAVEPOINT s", "INSERT INTO t VALUES (4, 'y')", "ROLLBACK TO s", "COMMIT")
	r.wantCopy(1)
	if !r.maria {
		r.asAdmin("SET binlog_transaction_compression = ON", "BEGIN", "INSERT INTO t VALUES (5, REPEAT('z', 5000))", "DELETE FROM t WHERE id = 3", "COMMIT")
		r.wantCopy(1)
	}
	r.exec("XA START '"+r.reader.State.Tables[0].Database+"'", "INSERT INTO t VALUES (6, 'x')", "XA END '"+r.reader.State.Tables[0].Database+"'",
		"XA PREPARE '"+r.reader.State.Tables[0].Database+"'", "XA COMMIT '"+r.reader.State.Tables[0].Database+"'")
	r.wantCopy(1)
}

func TestCascadesAreFoundByANewSnapshot(t *testing.T) {
	r := newRig(t, "CREATE TABLE fleet (id INT PRIMARY KEY)",
		"CREATE TABLE owner (name INT, id INT PRIMARY KEY, fleet INT, FOREIGN KEY (fleet) REFERENCES fleet (id) ON DELETE CASCADE)",
		"CREATE TABLE t (id INT PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE CASCADE ON UPDATE CASCADE)",
		"INSERT INTO fleet VALUES (1), (2)", "INSERT INTO owner VALUES (0, 1, 1), (0, 2, 2), (0, 3, 2)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
	r.connect(testenv.MySQLUser(t, r.dsn, minimal...))
	r.wantCopy(1)
	r.exec("UPDATE owner SET name = 1", "INSERT INTO fleet VALUES (3)")
	r.wantCopy(1)
	for i, statement := range []string{"DELETE FROM owner WHERE id = 3", "UPDATE owner SET id = 9 WHERE id = 2", "DELETE FROM fleet WHERE id = 1"} {
		r.exec(statement)
		r.wantCopy(i + 2)
	}
}

func TestColumnsThatChangeWhileStoppedAreReadRightly(t *testing.T) {
	r := newRig(t, pairs)
	r.catchUp()
	r.exec("INSERT INTO t VALUES (1, 10, 20)", "ALTER TABLE t MODIFY b INT AFTER id", "ALTER TABLE t ADD c CHAR(1) FIRST",
		"INSERT INTO t (id, a, b, c) VALUES (2, 10, 20, 'c')", "ALTER TABLE t ADD INDEX (a, b), ALGORITHM = INPLACE")
	r.catchUp()
	if table := r.reader.State.Tables[0]; !slices.Equal(r.copied(), []string{"1|10|20", "c|2|20|10"}) || table.Index("a") != 3 || table.Key[0] != 1 {
		t.Errorf("got %q, with %+v", r.copied(), table)
	}
}

func TestWhatTheBinlogCannotTellIsReported(t *testing.T) {
	for cause, statements := range map[string][]string{
		"columns between the two":    {"ALTER TABLE t MODIFY b INT AFTER id", "INSERT INTO t VALUES (2, 2, 2)", "ALTER TABLE t MODIFY a INT AFTER id"},
		"its own binlog_row_image":   {"SET binlog_row_image = MINIMAL", "UPDATE t SET a = 2"},
		"its own binlog_format":      {"SET binlog_format = STATEMENT", "UPDATE t SET a = 2"},
		"dropped, renamed":           {"CREATE TABLE n LIKE t", "RENAME TABLE t TO old, n TO t"},
		"not those that it was know": {"SET sql_log_bin = 0", "ALTER TABLE t MODIFY a TEXT", "SET sql_log_bin = 1", "UPDATE t SET a = 2"},
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, pairs, "INSERT INTO t VALUES (1, 1, 1)")
			r.catchUp()
			r.asAdmin(statements...)
			r.wantLost(cause)
		})
	}
}

func TestAPositionInAnotherBinlogIsNotTrusted(t *testing.T) {
	r := newRig(t, pairs)
	r.catchUp()
	r.reader.State.At.FileCreated--
	r.wantLost("the binlog was reset")
	r.reader.State.At.Server = "another"
	r.wantLost("is of server another")
}

func TestEachMissingPrivilegeIsNamedWithItsGrant(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (a INT)", "CREATE TABLE other (a INT)")
	r.connect(testenv.MySQLUser(t, r.dsn, "SELECT ON "+r.reader.State.Tables[0].Database+".other"))
	err := r.reader.Check(t.Context())
	for _, want := range []string{"GRANT REPLICATION CLIENT ON *.* TO `u", "GRANT REPLICATION SLAVE ON *.* TO `u", "GRANT SELECT ON `millrace_"} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") || IsOutage(err) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	if r.connect(testenv.MySQLUser(t, r.dsn, minimal...)); !r.maria {
		if err := r.read(); !strings.Contains(err.Error(), "GRANT LOCK TABLES") {
			t.Errorf("a table without a key gave %v", err)
		}
	}
}

func TestTablesThatCannotBeFollowedAreRefused(t *testing.T) {
	for want, create := range map[string]string{
		"ENGINE = InnoDB":       "CREATE TABLE t (a INT) ENGINE = MyISAM",
		"is a view":             "CREATE VIEW t AS SELECT 1 AS a",
		"convert it to utf8mb4": "CREATE TABLE t (a TEXT CHARSET swe7)",
	} {
		t.Run(want, func(t *testing.T) {
			if err := newRig(t, create).reader.Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheBinlogConnectionUsesTheDSNsTLS(t *testing.T) {
	r := newRig(t, pairs)
	dsn := testenv.MySQLUser(t, r.dsn, minimal...)
	if user, _, _ := strings.Cut(dsn, ":"); !r.maria { // which has no certificate by default
		r.asAdmin("ALTER USER " + user + " REQUIRE SSL")
		r.connect(dsn + "?tls=skip-verify")
		r.catchUp()
	}
	r.connect(dsn + "?tls=preferred")
	r.catchUp()
	r.snapshots = 0
	r.exec("INSERT INTO t VALUES (1, 2, 3)")
	r.wantCopy(0)
}

func TestWrongSettingsAreNamedWithTheirStatements(t *testing.T) {
	t.Parallel()
	r := &rig{T: t}
	r.dsn, r.db = testenv.PrivateMySQL(t)
	r.exec(pairs, "SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = NOBLOB")
	r.connect(r.dsn)
	err := r.reader.Check(t.Context())
	for _, want := range []string{"binlog_format = 'ROW'", "binlog_row_image = 'FULL'"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}

	// These settings change how rows are logged, and must not change what is read. A rollback of
	// what was logged makes every reader of the server take a snapshot, so it is tested here.
	r.exec("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL, GLOBAL binlog_row_metadata = FULL, GLOBAL binlog_checksum = NONE",
		"/*M! SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10 */ /*!80000 DO 0 */")
	r.wantCopy(1)
	r.exec("SET binlog_format = ROW, binlog_row_image = FULL", "INSERT INTO t VALUES (1, 1, 1), (2, 1, 1)")
	r.wantCopy(1)
	r.exec("XA START 'x'", "INSERT INTO t VALUES (3, 1, 1)", "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'")
	r.wantCopy(2)
}

// A laggard is slow for as long as it is said to be current.
type laggard struct {
	*rig
	burst func()
	told  []bool
}

func (l *laggard) Change(c *Change) error {
	if len(l.told) == 1 {
		if time.Sleep(20 * time.Millisecond); len(l.rows) == burstRows-1 {
			return errors.New("still current at the end of the burst")
		}
	}
	return l.rig.Change(c)
}

func (l *laggard) Current(current bool) error {
	if l.told = append(l.told, current); len(l.told) == 1 {
		l.burst()
		return nil
	}
	return l.rig.Current(current)
}

const burstRows = 500

func TestAReaderThatFallsBehindIsNotCurrentUntilItHasCaughtUp(t *testing.T) {
	r := newRig(t, pairs)
	l := &laggard{rig: r, burst: func() {
		var inserts []string
		for id := range burstRows {
			inserts = append(inserts, fmt.Sprintf("INSERT INTO t VALUES (%d, 0, 0)", id))
		}
		r.exec(inserts...)
	}}
	r.reader.Handler, r.reader.MaxLag = l, 200*time.Millisecond
	if r.catchUp(); len(r.rows) != burstRows || !slices.Equal(l.told, []bool{true, false, true}) {
		t.Errorf("told %v, with %d rows; want current again only with all %d", l.told, len(r.rows), burstRows)
	}
}
