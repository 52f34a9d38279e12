package mysql

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"

	driver "github.com/go-sql-driver/mysql"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

// remedies are by the server's error number.
var remedies = map[uint16]string{
	1044: "check the database's name, and GRANT SELECT on its tables to this user",
	1045: "check the user and password in the DSN",
	1046: "name a database in the DSN, or the table as database.table",
	1049: "check the database's name",
	1142: "check the table's name, and GRANT SELECT on it to this user",
	1143: "GRANT SELECT on that column to this user",
	1146: "create the table, or configure its name",
	1193: "remove that option from the DSN",
}

// IsOutage reports whether err is worth waiting out: the server is unreachable,
// restarting, overloaded or slow. Any other error, such as a wrong password or
// an unknown database, table or column, lasts until someone changes a setting.
func IsOutage(err error) bool {
	switch sqlkit.ErrorNumber(err) {
	case 1037, 1038, 1040, 1041, 1135, 1203, 1226, // out of memory, connections or threads
		1047, 1053, 3032, // not ready, shutting down, offline
		1152, 1158, 1159, 1160, 1161, 1927, 4031, // the connection was lost or closed
		1205, 1213, 1317, 1412, 1969, 3024, // the query waited too long or was ended
		2002, 2003, 2006, 2013, 9001: // a proxy has no server
		return true
	}
	_, network := errors.AsType[net.Error](err)
	for _, lost := range [...]error{driver.ErrInvalidConn, sqldriver.ErrBadConn, io.EOF, io.ErrUnexpectedEOF} {
		network = network || errors.Is(err, lost)
	}
	return network && !errors.Is(err, context.Canceled)
}

// explain adds the server's name and the remedy to an error from the driver.
func (db *DB) explain(err error) error {
	remedy := remedies[sqlkit.ErrorNumber(err)]
	switch {
	case err == nil:
		return nil
	case remedy != "":
		return fmt.Errorf("%v: %w; %s", db, err, remedy)
	case IsOutage(err):
		return fmt.Errorf("%v is not available: %w; check that it runs at that address", db, err)
	}
	return fmt.Errorf("%v: %w", db, err)
}

// explainWrite is explain with the remedies that differ for a writer.
func (db *DB) explainWrite(err error) error {
	switch sqlkit.ErrorNumber(err) {
	case sqlkit.TableDenied, sqlkit.ColumnDenied:
		return fmt.Errorf("%v: %w; GRANT that to this user", db, err)
	case sqlkit.NoDefault:
		return fmt.Errorf("%v: %w; give the column a default, or the row type a field for it", db, err)
	}
	return db.explain(err)
}

// RowErrors holds, by key, the rows that a lookup found but could not read.
// Trying again does not help. The lookup's other keys are answered as usual.
type RowErrors[K comparable] map[K]error

// KeyErrors returns the errors by key.
func (e RowErrors[K]) KeyErrors() map[K]error { return e }

// Error gives one of the errors, always the same, and counts the others.
func (e RowErrors[K]) Error() string {
	first := ""
	for key, err := range e {
		if text := fmt.Sprintf("key %v: %v", key, err); first == "" || text < first {
			first = text
		}
	}
	if len(e) > 1 {
		return fmt.Sprintf("%s (and %d more)", first, len(e)-1)
	}
	return first
}
