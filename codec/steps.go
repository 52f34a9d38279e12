package codec

import "slices"

// A step is a field of a struct, or of a struct that lies inside it, with its offset from the
// outermost. Going through one flat list is much quicker than a call for each level.
type step struct {
	field
	// An inner struct has a step that opens it, then those of its fields, then one that closes it.
	closes bool
	// inside counts, for the step that opens a struct, those up to and with the one that closes it.
	inside int
	// path names the structs that it lies in, innermost first.
	path []string
}

// maxInner bounds how deep inner structs are flattened. A deeper one is a step like any other field.
const maxInner = 7

// maxStepBytes is what a step other than a string or a nested body can append, and a word to spare.
const maxStepBytes = tagSize + 10 + 4

func flatten(p *plan, offset uintptr, path []string) (steps []step) {
	for _, f := range p.fields {
		if f.offset += offset; f.wire != wireStruct || len(path) == maxInner {
			steps = append(steps, step{field: f, path: path})
			continue
		}
		inner := flatten(f.plan, f.offset, slices.Concat([]string{f.name}, path))
		steps = append(append(steps, step{field: f, inside: len(inner) + 1, path: path}), inner...)
		steps = append(steps, step{field: f, closes: true, path: path})
	}
	return steps
}

// locate says in which field an error arose.
func (s *step) locate(err error) error {
	err = inField(s.name, err)
	for _, name := range s.path {
		err = inField(name, err)
	}
	return err
}
