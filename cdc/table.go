package cdc

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/millrace-go/millrace/decimal"
)

// A Table describes a MySQL table whose rows are read into the struct T.
//
// Each exported field of T is a column. Its name comes from the tag
// `cdc:"name,key,required"`, else the json tag, else the field, and is matched
// without regard to case. A field named "-" is left alone. A key or required
// column must be in every row; any other is NULL or zero when absent.
//
// A field is an integer, float, bool, string, []byte, [time.Time],
// [decimal.Decimal], [ID] or [DateTime], or a [Null] of one or a pointer to one.
type Table[T any] struct {
	// Name is "table" or "database.table".
	Name string
	// Columns maps a field's column name to the table's, where they differ.
	Columns map[string]string
	// Zone is the zone of wall-clock values. Nil is UTC, never the host's zone.
	Zone *time.Location
	// DecimalScale is the scale of Debezium's base64 decimals where no schema is
	// sent. While it is nil, such a value is an error that wraps [ErrNoScale].
	DecimalScale *int
	// ScaleHint is what that error tells its reader to set, such as a flag.
	ScaleHint string
	// Unsigned lists the BIGINT UNSIGNED columns, whose upper half Debezium
	// sends as negative numbers. A uint64 field needs no entry.
	Unsigned []string
	// Types gives MySQL's type, such as "timestamp(3)", by the table's column
	// name. It settles what a message leaves open: Maxwell writes a TIMESTAMP in
	// UTC and a DATETIME as it is, and marks neither. mysql.Check fills it in.
	Types map[string]string
	// Shared says that the topic carries other tables' bare rows too. A row that
	// names no table is then another table's if it lacks a key column, or all of
	// the other required ones.
	Shared bool
}

// Split returns the two parts of Name. The database is "" if none is named.
func (t Table[T]) Split() (database, table string) {
	if database, table, ok := strings.Cut(t.Name, "."); ok {
		return database, table
	}
	return "", t.Name
}

// A field is one column of the row struct: where it lies and how it is held.
type field struct {
	tag, column   string // the struct's name for it, and the table's
	key, required bool
	unsigned      bool
	declared      columnType // from Table.Types

	kind    kind
	base    reflect.Type // without Null or pointer
	size    uintptr      // of base
	offset  uintptr      // of the value, or of the pointer to it
	valid   uintptr      // offset of Null.Valid, or 0
	pointer bool

	clock clock
}

type kind uint8

const (
	unsupportedKind kind = iota
	intKind
	uintKind
	idKind
	floatKind
	boolKind
	stringKind
	bytesKind
	decimalKind
	dateTimeKind
	timeKind
)

// A plan is a Table worked out for reading rows. Its fields' clocks and its
// scratch space make it one goroutine's.
type plan struct {
	name, database, table string
	fields                []field
	byColumn              map[string]int // lower case
	scale                 *int
	scaleHint             string
	shared                bool
	scratch               []byte
}

// newPlan reports all of a table's mistakes together.
func newPlan[T any](t Table[T]) (*plan, error) {
	row := reflect.TypeFor[T]()
	if row.Kind() != reflect.Struct {
		return nil, fmt.Errorf("table %s: the row type is %v; want a struct", t.Name, row)
	}
	p := &plan{name: t.Name, byColumn: map[string]int{}, scaleHint: t.ScaleHint, shared: t.Shared}
	p.database, p.table = t.Split()
	errs := p.addFields(row, 0)
	if p.table == "" || strings.HasPrefix(t.Name, ".") || strings.Contains(p.table, ".") {
		errs = append(errs, fmt.Errorf("the name is %q; want table or database.table", t.Name))
	}
	if len(p.fields) == 0 {
		errs = append(errs, fmt.Errorf("%v has no exported fields", row))
	}
	if t.DecimalScale != nil {
		if p.scale = new(*t.DecimalScale); *p.scale < 0 || *p.scale > maxScale {
			errs = append(errs, fmt.Errorf("the decimal scale is %d; want 0 to %d", *p.scale, maxScale))
		}
	}
	errs = append(errs, p.rename(t.Columns)...)
	for i := range p.fields {
		f := &p.fields[i]
		f.clock = newClock(t.Zone)
		if _, taken := p.byColumn[strings.ToLower(f.column)]; taken {
			errs = append(errs, fmt.Errorf("two fields read the column %s", f.column))
		}
		p.byColumn[strings.ToLower(f.column)] = i
	}
	for _, name := range t.Unsigned {
		f, err := p.tagged(name)
		if i := p.find([]byte(name)); i >= 0 {
			f = &p.fields[i]
		} else if err != nil {
			errs = append(errs, err)
			continue
		}
		f.unsigned = true
	}
	for name, sqlType := range t.Types {
		if i := p.find([]byte(name)); i >= 0 {
			p.fields[i].declared = parseSQLType(sqlType)
		}
	}
	for i, err := range errs {
		errs[i] = fmt.Errorf("table %s: %w", t.Name, err)
	}
	return p, errors.Join(errs...)
}

// maxScale is the greatest scale of a DECIMAL, which is MariaDB's.
const maxScale = 38

func (p *plan) rename(columns map[string]string) (errs []error) {
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		switch f, err := p.tagged(name); {
		case err != nil:
			errs = append(errs, err)
		case columns[name] == "":
			errs = append(errs, fmt.Errorf("column %s is mapped to an empty name", name))
		default:
			f.column = columns[name]
		}
	}
	return errs
}

// tagged returns the field to which the struct gives this name.
func (p *plan) tagged(name string) (*field, error) {
	var names []string
	for i := range p.fields {
		if strings.EqualFold(p.fields[i].tag, name) {
			return &p.fields[i], nil
		}
		names = append(names, p.fields[i].tag)
	}
	return nil, fmt.Errorf("unknown column %q; want one of %s", name, strings.Join(names, ", "))
}

// find returns the index of the field that reads a column, or -1.
func (p *plan) find(column []byte) int {
	p.scratch = append(p.scratch[:0], column...)
	for i, c := range column {
		if c >= 0x80 {
			p.scratch = append(p.scratch[:0], strings.ToLower(string(column))...)
			break
		}
		if c-'A' < 26 {
			p.scratch[i] += 'a' - 'A'
		}
	}
	if i, ok := p.byColumn[string(p.scratch)]; ok {
		return i
	}
	return -1
}

func (p *plan) addFields(row reflect.Type, offset uintptr) (errs []error) {
	for sf := range row.Fields() {
		name, options, _ := strings.Cut(sf.Tag.Get("cdc"), ",")
		if name == "" {
			name, _, _ = strings.Cut(sf.Tag.Get("json"), ",")
		}
		f := newField(sf.Type, offset+sf.Offset)
		if sf.Anonymous && name == "" && f.kind == unsupportedKind && sf.Type.Kind() == reflect.Struct {
			errs = append(errs, p.addFields(sf.Type, f.offset)...)
			continue
		}
		if name == "-" || !sf.IsExported() {
			continue
		}
		if name == "" {
			name = sf.Name
		}
		f.tag, f.column = name, name
		if f.kind == unsupportedKind {
			errs = append(errs, fmt.Errorf("field %s is a %v, which no column reads into; change it or tag it `cdc:\"-\"`", sf.Name, sf.Type))
		}
		for option := range strings.SplitSeq(options, ",") {
			switch option {
			case "":
			case "key":
				f.key, f.required = true, true
			case "required":
				f.required = true
			default:
				errs = append(errs, fmt.Errorf("field %s has the tag option %q; want key or required", sf.Name, option))
			}
		}
		p.fields = append(p.fields, f)
	}
	return errs
}

func newField(t reflect.Type, offset uintptr) field {
	f := field{base: t, offset: offset}
	if t.Kind() == reflect.Pointer {
		f.base, f.pointer = t.Elem(), true
	} else if n, ok := reflect.Zero(t).Interface().(interface{ nullType() reflect.Type }); ok && !t.Field(0).Anonymous && n.nullType() == t {
		f.base, f.valid = t.Field(0).Type, offset+t.Field(1).Offset
	}
	f.kind, f.size = kindOf(f.base), f.base.Size()
	return f
}

func kindOf(t reflect.Type) kind {
	switch t {
	case reflect.TypeFor[ID]():
		return idKind
	case reflect.TypeFor[DateTime]():
		return dateTimeKind
	case reflect.TypeFor[time.Time]():
		return timeKind
	case reflect.TypeFor[decimal.Decimal]():
		return decimalKind
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return intKind
	case zero.CanUint():
		return uintKind
	case zero.CanFloat():
		return floatKind
	case t.Kind() == reflect.Bool:
		return boolKind
	case t.Kind() == reflect.String:
		return stringKind
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return bytesKind
	}
	return unsupportedKind
}
