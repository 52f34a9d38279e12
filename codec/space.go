package codec

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// TrimSpace is for codecs of text that people type or paste. It drops what cannot be seen from
// both ends: Unicode's white space, zero-width spaces and byte order marks.
func TrimSpace(text []byte) []byte {
	if len(text) > 0 && isVisibleASCII(text[0]) && isVisibleASCII(text[len(text)-1]) {
		return text
	}
	return bytes.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200B' || r == '\uFEFF' })
}

func isVisibleASCII(b byte) bool { return b > ' ' && b < utf8.RuneSelf }
