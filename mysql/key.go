package mysql

import (
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/sqlkit"
)

// A keyText gives a lookup key as text, or false if it is NULL.
type keyText func(key reflect.Value) (string, bool)

// keyTextOf returns nil if t cannot be a lookup key.
func keyTextOf(t reflect.Type) keyText {
	id := reflect.TypeFor[cdc.ID]()
	switch zero := reflect.Zero(t); {
	case t == id:
		return func(key reflect.Value) (string, bool) { return key.Interface().(cdc.ID).String(), true }
	case zero.CanInt():
		return func(key reflect.Value) (string, bool) { return strconv.FormatInt(key.Int(), 10), true }
	case zero.CanUint():
		return func(key reflect.Value) (string, bool) { return strconv.FormatUint(key.Uint(), 10), true }
	case t.Kind() == reflect.String:
		return func(key reflect.Value) (string, bool) { return key.String(), true }
	case t.PkgPath() == id.PkgPath() && strings.HasPrefix(t.Name(), "Null["):
		if inner := keyTextOf(t.Field(0).Type); inner != nil {
			return func(key reflect.Value) (string, bool) {
				text, valid := inner(key.Field(0))
				return text, valid && key.Field(1).Bool()
			}
		}
	}
	return nil
}

// argument returns a key in the column's own type, since MySQL compares a
// number with a string as floats, and without the index. It reports false for
// a key that the column cannot hold.
func (c column) argument(key string) (any, bool) {
	base := c.baseType()
	if c.collation != "" {
		return key, utf8.ValidString(key)
	}
	if strings.HasSuffix(base, "binary") || strings.HasSuffix(base, "blob") {
		return []byte(key), true
	}
	integer := strings.HasSuffix(base, "int") || base == "bit" || base == "year"
	var id cdc.ID
	if !integer && base != "decimal" || id.UnmarshalText([]byte(key)) != nil {
		return key, !integer
	}
	if n, ok := id.Uint64(); ok {
		return n, true
	}
	return id.Int64()
}

// placeholder stands for one argument. Text is converted first, or one key with
// a character that the column's set lacks would fail the whole query.
func (c column) placeholder() string {
	charset, _, _ := strings.Cut(c.collation, "_")
	if charset == "" {
		return "?"
	}
	return "CONVERT(? USING " + sqlkit.Quote(charset) + ") COLLATE " + sqlkit.Quote(c.collation)
}
