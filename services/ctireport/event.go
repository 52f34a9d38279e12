package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/jsonscan"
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

	damaged = "\uFFFD"

	// maxFieldBytes keeps a subject within the limit on a key of state.
	maxFieldBytes = 1000
)

func appendEvent(dst []byte, e *event) ([]byte, error) {
	return append(dst, e.Original.text(e.Subject, e.State, e.Millis)...), nil
}

type eventParser struct {
	json    jsonscan.Scanner
	fields  [len(fieldNames)][]byte
	seen    [len(fieldNames)]bool
	quoted  uint8 // by field
	inOrder bool
	text    []byte
}

var parsers = sync.Pool{New: func() any { return new(eventParser) }}

func parseEvent(data []byte, e *event) error {
	if data == nil {
		return codec.ErrNull
	}
	p := parsers.Get().(*eventParser)
	defer parsers.Put(p)
	if err := p.scan(codec.TrimSpace(data)); err != nil {
		return err
	}
	millis, err := strconv.Atoi(string(p.fields[timestampField])) // far quicker than ParseInt
	if e.Millis = int64(millis); err != nil {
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
	p.seen, p.quoted, p.inOrder = [len(fieldNames)]bool{}, 0, true
	p.json.Reset(data)
	next := 0 // fields mostly come in order
	for name := range p.json.Members() {
		i := next
		if fieldNames[i] != string(name) {
			i = slices.Index(fieldNames[:], string(name))
		}
		if kind, value := p.json.Value(); i >= 0 && kind != jsonscan.Invalid {
			if err := p.set(i, kind, value); err != nil {
				return err
			}
			next = min(i+1, timestampField)
		}
	}
	switch err, missing := p.json.End(), slices.Index(p.seen[:], false); {
	case errors.Is(err, jsonscan.ErrTrailing):
		return errors.New("text follows the JSON object; want one event a record")
	case err != nil:
		return fmt.Errorf("the event is not a JSON object: %w", err)
	case missing >= 0:
		return fmt.Errorf("%s is missing", fieldNames[missing])
	case len(p.fields[stateField]) == 0:
		return errors.New("state is empty")
	}
	return nil
}

func (p *eventParser) set(i int, kind jsonscan.Kind, text []byte) error {
	var value []byte
	switch {
	case p.seen[i]:
		return fmt.Errorf("%s appears twice", fieldNames[i])
	case kind == jsonscan.String:
		// This is also what half a surrogate pair decodes to. It could merge two subjects.
		if slices.Contains(text, damaged[0]) && bytes.Contains(text, []byte(damaged)) {
			return fmt.Errorf("%s holds U+FFFD, the mark of a damaged character; check the producer's character set", fieldNames[i])
		}
		value, p.quoted = codec.TrimSpace(text), p.quoted|1<<i
	case kind == jsonscan.Number && i != stateField:
		if value = integerText(text); value == nil {
			return fmt.Errorf("%s is %.40s; want an integer, in plain digits", fieldNames[i], text)
		}
	default:
		return fmt.Errorf("%s is a JSON %v; want %s", fieldNames[i], kind, wanted(i))
	}
	if len(value) > maxFieldBytes {
		return fmt.Errorf("%s takes %d bytes, and the limit is %d", fieldNames[i], len(value), maxFieldBytes)
	}
	p.fields[i], p.seen[i], p.inOrder = value, true, p.inOrder && (i == 0 || p.seen[i-1])
	return nil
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
