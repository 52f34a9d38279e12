package replica

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/sqlkit"
)

// A Table is a table's definition at the state's position. By default the binlog names no
// columns, so rows can be read only with this.
type Table struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	// Wanted limits reading to these columns and the key. Nil is all.
	Wanted  []string `json:"-"`
	Columns []Column `json:"columns"`
	// Key is the primary key's columns, or empty.
	Key     []int    `json:"key"`
	Parents []Parent `json:"parents,omitempty"`
	// From is the position of the last snapshot, which holds every change before it.
	From Position `json:"from"`
	// Stale says why rows may have changed without row events.
	Stale string `json:"stale,omitempty"`
	// Altered says that Columns and Key may be out of date.
	Altered bool `json:"altered,omitempty"`
}

func (t *Table) String() string { return t.Database + "." + t.Name }

func (t *Table) quoted() string { return sqlkit.Qualified(t.Database, t.Name) }

// Index returns a column's place in a row, or -1.
func (t *Table) Index(column string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, column) })
}

// A Parent is a table whose changes reach this one through foreign keys. InnoDB makes those
// changes itself, and the binlog never hears of them.
type Parent struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	OnDelete bool   `json:"on_delete"`
	// OnUpdate lists the parent's columns whose changes cascade.
	OnUpdate []int `json:"on_update"`
}

// describe reads the table's definition as it is now. In a transaction, it then stays so.
func (s *session) describe(t *Table, withParents bool) error {
	if err := s.readColumns(t); err != nil {
		return err
	}
	var engine string
	err := s.query(func(row Row) error {
		engine = cmp.Or(string(row[0]), "a view")
		if string(row[1]) == "SYSTEM VERSIONED" {
			return fmt.Errorf("table %v is system-versioned, so its binlog mixes history with rows; read a plain table", t)
		}
		return nil
	}, "SELECT ENGINE, TABLE_TYPE FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?", t.Database, t.Name)
	switch {
	case err != nil:
		return err
	case engine == "a view":
		return fmt.Errorf("%v is a view, whose changes are not in the binlog; read the table behind it", t)
	case !strings.EqualFold(engine, "InnoDB"):
		return fmt.Errorf("table %v uses %s, which has no snapshots; run ALTER TABLE %s ENGINE = InnoDB", t, engine, t.quoted())
	}
	t.Key, t.Parents = nil, nil
	err = s.query(func(row Row) error {
		if i := t.Index(string(row[0])); i >= 0 {
			t.Key = append(t.Key, i)
		}
		return nil
	}, "SELECT COLUMN_NAME FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX", t.Database, t.Name)
	if err == nil && withParents {
		err = s.addParents(t, t, map[string]bool{t.String(): true})
	}
	if err != nil {
		return err
	}
	_, err = newLayout(t)
	return errors.Join(err, s.checkLogged(t.Database))
}

func (s *session) readColumns(t *Table) error {
	// This waits for a change of definition that is under way, and holds off the next.
	err := s.exec("SELECT * FROM " + t.quoted() + " LIMIT 0")
	if n := sqlkit.ErrorNumber(err); n == sqlkit.TableDenied || n == sqlkit.ColumnDenied {
		return fmt.Errorf("the user may not read table %v; check its name, and run GRANT SELECT ON %s TO %s", t, t.quoted(), s.account)
	} else if err != nil {
		return err
	}
	t.Columns = nil
	return s.query(func(row Row) error {
		t.Columns = append(t.Columns, Column{Name: string(row[0]), Type: string(row[1]), Charset: string(row[2])})
		return nil
	}, "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION", t.Database, t.Name)
}

const quotedName = "`(?:[^`]|``)+`"

var (
	namePattern = regexp.MustCompile(quotedName)
	foreignKey  = regexp.MustCompile(strings.ReplaceAll(`(?m)^  CONSTRAINT @ FOREIGN KEY \((?:@,? ?)+\) REFERENCES (?:(@)\.)?(@) \(((?:@,? ?)+)\)(.*)$`, "@", quotedName))
)

func unquote(name string) string {
	if name == "" {
		return ""
	}
	return strings.ReplaceAll(name[1:len(name)-1], "``", "`")
}

// addParents adds to t the tables whose changes cascade to child, and theirs. It reads the CREATE
// statement, since MariaDB's information_schema hides foreign keys from a user with only SELECT.
func (s *session) addParents(t, child *Table, seen map[string]bool) error {
	var create string
	err := errors.Join(s.exec("SET sql_quote_show_create = 1"), s.query(func(row Row) error {
		create = string(row[1])
		return nil
	}, "SHOW CREATE TABLE "+child.quoted()))
	if err != nil {
		return err
	}
	for _, key := range foreignKey.FindAllStringSubmatch(create, -1) {
		cascades := func(event string) bool {
			return strings.Contains(key[4], event+" CASCADE") || strings.Contains(key[4], event+" SET NULL")
		}
		if !cascades("ON DELETE") && !cascades("ON UPDATE") {
			continue
		}
		table := &Table{Database: cmp.Or(unquote(key[1]), child.Database), Name: unquote(key[2])}
		if err := s.readColumns(table); err != nil {
			return fmt.Errorf("changes to %v cascade to %v: %w", table, t, err)
		}
		parent := Parent{Database: table.Database, Name: table.Name, OnDelete: cascades("ON DELETE")}
		for _, column := range namePattern.FindAllString(key[3], -1) {
			if i := table.Index(unquote(column)); i >= 0 && cascades("ON UPDATE") {
				parent.OnUpdate = append(parent.OnUpdate, i)
			}
		}
		if t.Parents = append(t.Parents, parent); !seen[table.String()] {
			seen[table.String()] = true
			if err := s.addParents(t, table, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
