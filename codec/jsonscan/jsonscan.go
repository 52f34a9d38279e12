// Package jsonscan walks through JSON where it lies, for codecs that want a few fields of each
// record, or that accept a field in several spellings. It checks the syntax of all that it passes,
// but not that text is UTF-8, and allocates only for strings with escapes.
//
//	var s jsonscan.Scanner
//	s.Reset(data)
//	for name := range s.Members() {
//		if kind, text := s.Value(); string(name) == "id" { ... }
//	}
//	err := s.End()
package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
	"iter"

	"github.com/goccy/go-json/jsontext"
)

// A Kind is one of JSON's types.
type Kind uint8

// The kinds. Invalid is what follows an error.
const (
	Invalid Kind = iota
	Null
	Bool
	Number
	String
	Object
	Array
)

func (k Kind) String() string {
	return [...]string{"invalid", "null", "bool", "number", "string", "object", "array"}[k]
}

var kindOf = [256]Kind{
	'n': Null, 't': Bool, 'f': Bool, '"': String, '{': Object, '[': Array, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

// MaxDepth bounds the nesting of objects and arrays.
const MaxDepth = 10_000

// A Scanner reads one JSON value. After an error its methods read nothing, so it is enough to check
// [Scanner.End]. Keep one for many records: it remembers the objects that it passed over in the last,
// such as a schema, and knows them again by comparison.
type Scanner struct {
	data  []byte
	at    int
	depth int
	err   error

	recent [4][]byte
	passed int // of this record
}

// Reset starts on data.
func (s *Scanner) Reset(data []byte) { s.data, s.at, s.depth, s.err, s.passed = data, 0, 0, nil, 0 }

// Rest returns the data from the next value on, so that it can be read again.
func (s *Scanner) Rest() []byte {
	s.peek()
	return s.data[s.at:]
}

// Err returns the first error.
func (s *Scanner) Err() error { return s.err }

// ErrTrailing is the error for more than white space after the value.
var ErrTrailing = errors.New("more follows the end of the value")

// End returns the first error, given that the data should have been read to its end.
func (s *Scanner) End() error {
	if s.peek(); s.at < len(s.data) {
		s.Fail(ErrTrailing)
	}
	return s.err
}

// Fail stops the scan with an error of the caller's, unless it has one already.
func (s *Scanner) Fail(err error) {
	if s.err == nil {
		s.err = err
	}
	s.data, s.at = nil, 0
}

func (s *Scanner) unexpected(at int, wanted string) {
	switch {
	case s.err != nil:
	case at >= len(s.data):
		s.Fail(fmt.Errorf("unexpected end of the text; want %s", wanted))
	default:
		s.Fail(fmt.Errorf("unexpected %q at byte %d; want %s", s.data[at:at+1], at, wanted))
	}
}

// peek passes over white space, and returns the next byte, or 0 at the end.
func (s *Scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// Kind tells what the next value is by its first byte.
func (s *Scanner) Kind() Kind { return kindOf[s.peek()] }

// Members yields the names of the object that comes next. Read or skip one value for each.
// A loop that is left early leaves the scanner inside the object.
func (s *Scanner) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !s.open('{', '}') {
			return
		}
		for name, ok := s.name(); ok && yield(name); {
			name, ok = s.nextName()
		}
	}
}

// Elements counts through the array that comes next, on the terms of [Scanner.Members].
func (s *Scanner) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, more := 0, s.open('[', ']'); more && yield(i); i++ {
			more = s.more(']')
		}
	}
}

var errTooDeep = fmt.Errorf("the nesting depth is over %d, which is the limit", MaxDepth)

func (s *Scanner) open(opening, closing byte) (more bool) {
	if s.peek() != opening {
		s.unexpected(s.at, "an "+kindOf[opening].String())
		return false
	}
	if s.at++; s.depth == MaxDepth {
		s.Fail(errTooDeep)
		return false
	}
	if s.peek() == closing {
		s.at++
		return false
	}
	s.depth++
	return true
}

func (s *Scanner) more(closing byte) bool {
	switch s.peek() {
	case ',':
		s.at++
		return true
	case closing:
		s.at++
		s.depth--
	default:
		s.unexpected(s.at, "a comma or "+string(closing))
	}
	return false
}

// nextName is more and name, with a short cut for compact JSON.
func (s *Scanner) nextName() (name []byte, ok bool) {
	if data, at := s.data, s.at+2; at < len(data) && data[at-2] == ',' && data[at-1] == '"' {
		if end := plainEnd(data, at); end+1 < len(data) && data[end] == '"' && data[end+1] == ':' {
			s.at = end + 2
			return data[at:end:end], true
		}
	}
	if !s.more('}') {
		return nil, false
	}
	return s.name()
}

func (s *Scanner) name() (name []byte, ok bool) {
	if s.peek() != '"' {
		s.unexpected(s.at, "a name in quotes")
		return nil, false
	}
	if name = s.text(); s.peek() != ':' {
		s.unexpected(s.at, "a colon")
		return nil, false
	}
	s.at++
	return name, true
}

// Value reads the next value. The text of a string is what it says, and that of any other kind is
// its JSON. It is part of the data, unless it had escapes. Half a surrogate pair becomes U+FFFD.
func (s *Scanner) Value() (kind Kind, text []byte) {
	if data, at := s.data, s.at+1; at < len(data) && data[at-1] == '"' { // the commonest, by a short cut
		if end := plainEnd(data, at); end < len(data) && data[end] == '"' {
			s.at = end + 1
			return String, data[at:end:end]
		}
	}
	if kind = s.Kind(); kind == String {
		text = s.text()
	} else {
		text = s.Skip()
	}
	if s.err != nil {
		return Invalid, nil
	}
	return kind, text
}

func (s *Scanner) text() []byte {
	start := s.at
	escaped := s.skipString()
	switch {
	case s.err != nil:
		return nil
	case !escaped:
		return s.data[start+1 : s.at-1 : s.at-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, s.at-start), s.data[start:s.at]) // only the UTF-8 can be wrong
	return text
}

// Skip passes over the next value, and returns its JSON.
func (s *Scanner) Skip() []byte {
	kind := s.Kind()
	start := s.at
	if kind < Object {
		s.skip(kind)
	} else {
		s.skipOrRecall(kind)
	}
	if s.err != nil {
		return nil
	}
	return s.data[start:s.at:s.at]
}

// maxRecentBytes is also too few to nest as deep as the limit from the depth that skipOrRecall allows.
const maxRecentBytes = 4 << 10

func (s *Scanner) skipOrRecall(kind Kind) {
	if s.passed == len(s.recent) || s.depth > MaxDepth-maxRecentBytes {
		s.skip(kind)
		return
	}
	recent, start := &s.recent[s.passed], s.at
	if s.passed++; len(*recent) > 0 && bytes.HasPrefix(s.data[start:], *recent) {
		s.at += len(*recent)
	} else if s.skip(kind); s.err == nil && s.at-start <= maxRecentBytes {
		*recent = append((*recent)[:0], s.data[start:s.at]...)
	}
}
