package cdc

import (
	"fmt"
	"math"
	"time"

	"github.com/millrace-go/millrace/decimal"
)

// AppendArguments is the reverse of [ResultReader.Read]: it appends one value for each column,
// as a database/sql argument for a session whose time zone is UTC. Each is nil, an int64,
// uint64, float64, bool, string or []byte; decimals and times are strings.
func (r *ResultReader[T]) AppendArguments(arguments []any, row *T) ([]any, error) {
	for i := range r.plan.fields {
		f := &r.plan.fields[i]
		argument := argumentOf(f, row)
		if x, ok := argument.(float64); ok && (math.IsNaN(x) || math.IsInf(x, 0)) {
			return arguments, fmt.Errorf("table %s: column %s is %v, which MySQL cannot hold", r.plan.name, f.column, x)
		}
		arguments = append(arguments, argument)
	}
	return arguments, nil
}

func argumentOf[T any](f *field, row *T) any {
	pointer, valid := load(f, row)
	if !valid {
		return nil
	}
	switch value := pointer.Elem(); f.kind {
	case intKind:
		return value.Int()
	case uintKind:
		return value.Uint()
	case floatKind:
		return value.Float()
	case boolKind:
		return value.Bool()
	case stringKind:
		return value.String()
	case bytesKind:
		if value.IsNil() {
			return nil
		}
		return value.Bytes()
	case idKind:
		id := pointer.Interface().(*ID)
		if n, ok := id.Int64(); ok {
			return n
		}
		return id.low
	case decimalKind:
		return pointer.Interface().(*decimal.Decimal).String()
	case timeKind:
		if t := pointer.Interface().(*time.Time); !t.IsZero() {
			return f.timeArgument(NewDateTime(t.In(f.clock.zone)))
		}
		return zeroDateText
	default:
		return f.timeArgument(*pointer.Interface().(*DateTime))
	}
}

// timeArgument gives a TIMESTAMP its instant, and any other column the wall clock.
func (f *field) timeArgument(d DateTime) any {
	if d.IsNull() {
		return nil
	}
	if f.declared.class == instantClass {
		d.offset = 0
	}
	return d.String()
}
