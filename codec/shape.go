package codec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// A Shape says how keys and values of two types are stored: under "key" the name of the
// key's form, and under "value", "value.Field" and so on, the kind of each part of the value.
type Shape map[string]string

// ShapeOf returns the shape of keys in [Key]'s form with values in [Binary]'s.
func ShapeOf[K, V any]() Shape {
	shape := Shape{"key": Key[K]().Name()}
	if p, err := planFor(binaryForm, reflect.TypeFor[V]()); err == nil {
		shape.add("value", p, nil)
	}
	return shape
}

func (s Shape) add(path string, p *plan, enclosing []*plan) {
	if p == nil || slices.Contains(enclosing, p) {
		return
	}
	enclosing = append(enclosing, p)
	if p.wire == wirePointer { // T and *T read each other
		s.add(path, p.elem, enclosing)
		return
	}
	s[path] = p.wire.String() // kinds that widen into each other share a name
	s.add(path+"[key]", p.key, enclosing)
	s.add(path+"[]", p.elem, enclosing)
	for _, f := range p.fields {
		s.add(path+"."+f.name, f.plan, enclosing)
	}
}

// Reads reports why data stored in the shape old could not be read in this one, or nil. Added
// and removed fields do no harm.
func (s Shape) Reads(old Shape) error {
	for _, path := range slices.Sorted(maps.Keys(old)) {
		now, kept := s[path]
		gainsSign := old[path] == wireUint.String() && now == wireInt.String()
		if kept && now != old[path] && !gainsSign {
			return fmt.Errorf("%s was %s and is now %s", path, old[path], now)
		}
	}
	return nil
}
