package main

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/millrace-go/millrace/codec"
)

// maxWordBytes is well within the limit on a key of state.
const maxWordBytes = 10_000

// A line is one record of the input.
type line struct {
	Millis int64  `json:"ts"`
	Word   string `json:"word"`
}

func (l line) time() time.Time { return time.UnixMilli(l.Millis) }
func (l line) word() string    { return l.Word }

func appendLine(dst []byte, l *line) ([]byte, error) {
	return fmt.Appendf(dst, "%d,%s", l.Millis, l.Word), nil
}

func parseLine(data []byte, l *line) error {
	if data == nil {
		return codec.ErrNull
	}
	if !utf8.Valid(data) {
		return errors.New("the line is not valid UTF-8; check the producer's character set")
	}
	comma := bytes.IndexByte(data, ',')
	if comma < 0 {
		return errors.New("the line has no comma; want timestamp_ms,word")
	}
	stamp, word := codec.TrimSpace(data[:comma]), data[comma+1:]
	millis, err := strconv.Atoi(string(stamp)) // far quicker than ParseInt
	if err != nil {
		return fmt.Errorf("the timestamp is %.40q; want whole epoch milliseconds", stamp)
	}
	l.Millis, l.Word = int64(millis), string(codec.TrimSpace(word))
	return checkWord(l.Word)
}

// checkWord refuses what is more likely the debris of another format than a word.
func checkWord(word string) error {
	switch {
	case word == "":
		return errors.New("the word is empty")
	case len(word) > maxWordBytes:
		return fmt.Errorf("the word takes %d bytes, and the limit is %d", len(word), maxWordBytes)
	case len(word) > 1 && word[0] == '"' && word[len(word)-1] == '"':
		return errors.New("the word is in quotes; write it without CSV quoting")
	}
	for _, r := range word {
		if r == ',' {
			return errors.New("the line has a second comma; want timestamp_ms,word")
		} else if unicode.IsControl(r) {
			return errors.New("the word holds a control character; want one line of UTF-8 a record")
		}
	}
	return nil
}
