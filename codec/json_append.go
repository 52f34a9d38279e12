package codec

import (
	"encoding"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
)

// A JSONAppender writes its own JSON, which must be valid, compact, and what its MarshalJSON gives.
type JSONAppender interface {
	AppendJSON(dst []byte) ([]byte, error)
}

// A jsonRow writes a plain row: a struct of strings, integers, bools, JSONAppenders and other plain
// rows, with no option in its tags. Most records are such, and the library takes several times as
// long over a field that writes itself. It has every other type.
type jsonRow []jsonField

type jsonField struct {
	lead     string // the name, and the punctuation around it
	offset   uintptr
	size     uintptr
	wire     wire
	appender JSONAppender // a nil pointer, for bind
	row      jsonRow      // of a struct, or a pointer to one
}

// maxRowDepth leaves a recursive type to the library.
const maxRowDepth = 4

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// rowOf returns nil unless t is a plain row.
func rowOf(t reflect.Type, depth int) (row jsonRow) {
	if t.Kind() != reflect.Struct || writesItself(t) || depth > maxRowDepth {
		return nil
	}
	names := map[string]bool{}
	for f := range t.Fields() {
		name := f.Tag.Get("json")
		if name == "-" || !f.IsExported() && !f.Anonymous {
			continue
		}
		if name == "" {
			name = f.Name
		}
		field, plain := fieldOf(f.Type, depth)
		if !plain || f.Anonymous || names[name] || !plainName.MatchString(name) {
			return nil
		}
		if field.lead = `,"` + name + `":`; row == nil {
			field.lead = "{" + field.lead[1:]
		}
		field.offset, names[name] = f.Offset, true
		row = append(row, field)
	}
	return row
}

func fieldOf(t reflect.Type, depth int) (f jsonField, plain bool) {
	f = jsonField{size: t.Size(), wire: wireOf(t)}
	switch {
	case has[JSONAppender](t) && !embeds[JSONAppender](t):
		f.wire, f.appender = wireMarshaled, reflect.Zero(reflect.PointerTo(t)).Interface().(JSONAppender)
		return f, true
	case writesItself(t) || t == reflect.TypeFor[json.Number]():
		return f, false
	case f.wire == wireStruct:
		f.row = rowOf(t, depth+1)
	case f.wire == wirePointer:
		f.row = rowOf(t.Elem(), depth+1)
	}
	return f, f.row != nil || f.wire == wireString || wireBool <= f.wire && f.wire <= wireInt
}

func writesItself(t reflect.Type) bool {
	_, streams := reflect.PointerTo(t).MethodByName("MarshalJSONTo")
	return streams || has[json.Marshaler](t) || has[json.MarshalerContext](t) ||
		has[encoding.TextMarshaler](t) || has[encoding.TextAppender](t)
}

func (row jsonRow) append(dst []byte, base address) (_ []byte, err error) {
	for i := range row {
		f := &row[i]
		a := base.add(f.offset)
		dst = append(dst, f.lead...)
		switch f.wire {
		case wireMarshaled:
			dst, err = bind(f.appender, a).AppendJSON(dst)
		case wireString:
			dst = AppendJSONString(dst, *as[string](a))
		case wireInt:
			dst = strconv.AppendInt(dst, a.int(f.size), 10)
		case wireUint, wireByte:
			dst = strconv.AppendUint(dst, a.uint(f.size), 10)
		case wireBool:
			dst = strconv.AppendBool(dst, *as[bool](a))
		case wireStruct:
			dst, err = f.row.append(dst, a)
		default:
			if target := *as[address](a); target.isNil() {
				dst = append(dst, "null"...)
			} else {
				dst, err = f.row.append(dst, target)
			}
		}
		if err != nil {
			return dst, inField(strings.Trim(f.lead, `{,":`), err)
		}
	}
	return append(dst, '}'), nil
}

// AppendJSONString quotes s as [JSON] does, for a [JSONAppender].
func AppendJSONString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // which replaces invalid UTF-8, and says so
	return dst
}
