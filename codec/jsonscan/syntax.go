package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"strings"
)

func (s *Scanner) skip(kind Kind) {
	switch kind {
	case String:
		s.skipString()
	case Number:
		s.skipNumber()
	case Null:
		s.skipWord("null")
	case Bool:
		if s.data[s.at] == 't' {
			s.skipWord("true")
		} else {
			s.skipWord("false")
		}
	case Object:
		for range s.Members() {
			s.skip(s.Kind())
		}
	case Array:
		for range s.Elements() {
			s.skip(s.Kind())
		}
	case Invalid:
		s.unexpected(s.at, "a value")
	}
}

func (s *Scanner) skipWord(word string) {
	for i := range len(word) {
		if s.at == len(s.data) || s.data[s.at] != word[i] {
			s.unexpected(s.at, word)
			return
		}
		s.at++
	}
}

// plainEnd returns the place of the first quote, backslash or control character, or the end.
func plainEnd(data []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		// A subtraction sets the high bit of the first byte that is too small, and of none before it.
		w := binary.LittleEndian.Uint64(data[at:])
		if found := ((w ^ '"'*ones - ones) | (w ^ '\\'*ones - ones) | (w - ' '*ones)) &^ w & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(data) && data[at] != '"' && data[at] != '\\' && data[at] >= ' ' {
		at++
	}
	return at
}

func (s *Scanner) skipString() (escaped bool) {
	data := s.data
	for at := s.at + 1; ; escaped = true {
		switch at = plainEnd(data, at); {
		case at == len(data) || data[at] < ' ':
			s.unexpected(at, "the rest of a string")
			return false
		case data[at] == '"':
			s.at = at + 1
			return escaped
		case at+1 < len(data) && strings.IndexByte(`"\/bfnrt`, data[at+1]) >= 0:
			at += 2
		case at+5 < len(data) && data[at+1] == 'u' && strings.Trim(string(data[at+2:at+6]), "0123456789abcdefABCDEF") == "":
			at += 6
		default:
			s.unexpected(at+1, "an escape such as \\n or \\u00e9")
			return false
		}
	}
}

func (s *Scanner) skipNumber() {
	data, at := s.data, s.at
	next := func(a, b byte) bool { return at < len(data) && (data[at] == a || data[at] == b) }
	digits := func() bool {
		start := at
		for at < len(data) && data[at]-'0' <= 9 {
			at++
		}
		return at > start
	}
	if next('-', '-') {
		at++
	}
	ok := true
	if next('0', '0') {
		at++
	} else {
		ok = digits()
	}
	if ok && next('.', '.') {
		at++
		ok = digits()
	}
	if ok && next('e', 'E') {
		if at++; next('+', '-') {
			at++
		}
		ok = digits()
	}
	if s.at = at; !ok {
		s.unexpected(at, "a digit")
	}
}
