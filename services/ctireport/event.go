package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/millrace-go/millrace/codec"
)

// An event says that a subject has entered a state. Its strings share one allocation.
type event struct {
	Subject, Pair string // as keys
	State         string
	Millis        int64
	Original      original
}

func (e event) time() time.Time { return time.UnixMilli(e.Millis) }
func (e event) pair() string    { return e.Pair }

var fieldNames = [...]string{"mainType", "extType", "vccId", "modeParm", "state", "timestamp"}

const (
	pairFields, subjectFields  = 2, 4
	stateField, timestampField = 4, 5

	// maxFieldBytes keeps a subject within the limit on a key of state.
	maxFieldBytes = 1000
)

func appendEvent(dst []byte, e *event) ([]byte, error) {
	return append(dst, e.Original.text(e.Subject, e.State, e.Millis)...), nil
}

type eventParser struct {
	decoder jx.Decoder
	fields  [len(fieldNames)][]byte
	seen    [len(fieldNames)]bool
	quoted  uint8 // by field
	inOrder bool
	invalid error // about a field, as opposed to the syntax
	text    []byte
}

var parsers = sync.Pool{New: func() any { return new(eventParser) }}

func parseEvent(data []byte, e *event) (err error) {
	if data == nil {
		return codec.ErrNull
	}
	p := parsers.Get().(*eventParser)
	defer parsers.Put(p)
	if err := p.scan(codec.TrimSpace(data)); err != nil {
		return err
	}
	if e.Millis, err = strconv.ParseInt(string(p.fields[timestampField]), 10, 64); err != nil {
		return fmt.Errorf("timestamp is %.40q; want whole epoch milliseconds", p.fields[timestampField])
	}
	if p.isPlain(data) {
		data, e.Original.Quoted = nil, p.quoted
	}
	var ends [subjectFields]int
	p.text = p.text[:0]
	for i := range ends {
		p.text = append(appendKeyField(p.text, p.fields[i]), '|')
		ends[i] = len(p.text) - 1
	}
	stateAt := len(p.text)
	p.text = append(append(p.text, p.fields[stateField]...), data...)
	text, originalAt := string(p.text), len(p.text)-len(data)
	e.Pair, e.Subject = text[:ends[pairFields-1]], text[:ends[subjectFields-1]]
	e.State, e.Original.Text = text[stateAt:originalAt], text[originalAt:]
	return nil
}

// isPlain goes by length, since every other spelling of the same fields is longer.
func (p *eventParser) isPlain(data []byte) bool {
	length := plainSyntaxBytes + 2*bits.OnesCount8(p.quoted)
	for _, field := range p.fields {
		length += len(field)
	}
	return p.inOrder && len(data) == length && p.quoted&(1<<timestampField) == 0
}

// scan fills in every field, or says why it cannot.
func (p *eventParser) scan(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("the event is not valid UTF-8; check the producer's character set")
	}
	p.seen, p.quoted, p.inOrder, p.invalid = [len(fieldNames)]bool{}, 0, true, nil
	p.decoder.ResetBytes(data)
	err := p.decoder.ObjBytes(p.member)
	switch missing := slices.Index(p.seen[:], false); {
	case p.invalid != nil:
		return p.invalid
	case err != nil:
		return fmt.Errorf("the event is not a JSON object: %w", err)
	case !errors.Is(p.decoder.Skip(), io.EOF):
		return errors.New("text follows the JSON object; want one event a record")
	case missing >= 0:
		return fmt.Errorf("%s is missing", fieldNames[missing])
	case len(p.fields[stateField]) == 0:
		return errors.New("state is empty")
	}
	return nil
}

func (p *eventParser) member(d *jx.Decoder, name []byte) (err error) {
	i := slices.Index(fieldNames[:], string(name))
	if i < 0 {
		return d.Skip()
	}
	var value []byte
	switch kind := d.Next(); {
	case p.seen[i]:
		return p.refuse("%s appears twice", fieldNames[i])
	case kind == jx.String:
		if value, err = d.StrBytes(); err != nil {
			return err
		}
		// This is also what half a surrogate pair decodes to. It could merge two subjects.
		if bytes.Contains(value, []byte("\uFFFD")) {
			return p.refuse("%s holds U+FFFD, the mark of a damaged character; check the producer's character set", fieldNames[i])
		}
		value, p.quoted = codec.TrimSpace(value), p.quoted|1<<i
	case kind == jx.Number && i != stateField:
		number, err := d.Raw()
		if err != nil {
			return err
		}
		if value = integerText(number); value == nil {
			return p.refuse("%s is %.40s; want an integer, in plain digits", fieldNames[i], []byte(number))
		}
	case kind == jx.Invalid:
		return d.Skip()
	default:
		return p.refuse("%s is a JSON %v; want %s", fieldNames[i], kind, wanted(i))
	}
	if len(value) > maxFieldBytes {
		return p.refuse("%s takes %d bytes, and the limit is %d", fieldNames[i], len(value), maxFieldBytes)
	}
	p.fields[i], p.seen[i], p.inOrder = value, true, p.inOrder && (i == 0 || p.seen[i-1])
	return nil
}

func (p *eventParser) refuse(format string, args ...any) error {
	p.invalid = fmt.Errorf(format, args...)
	return p.invalid
}

func wanted(field int) string {
	switch field {
	case stateField:
		return "a string"
	case timestampField:
		return "whole epoch milliseconds"
	}
	return "a string or an integer"
}

// integerText returns the digits of a JSON number of any size, or nil if it has an exponent or
// a fraction other than zero.
func integerText(number []byte) []byte {
	for i, c := range number {
		if c == '.' && len(bytes.TrimLeft(number[i+1:], "0")) == 0 {
			number = number[:i]
			break
		} else if c == '.' || c == 'e' || c == 'E' {
			return nil
		}
	}
	if string(number) == "-0" {
		return number[1:]
	}
	return number
}
