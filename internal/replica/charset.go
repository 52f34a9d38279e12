package replica

import (
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// A converter appends text as UTF-8. The binlog has text in its column's character set.
type converter func(dst, text []byte) []byte

var charsets = map[string]encoding.Encoding{
	"latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9, "latin7": charmap.ISO8859_13,
	"cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251, "cp1256": charmap.Windows1256, "cp1257": charmap.Windows1257,
	"cp850": charmap.CodePage850, "cp852": charmap.CodePage852, "cp866": charmap.CodePage866,
	"koi8r": charmap.KOI8R, "greek": charmap.ISO8859_7, "hebrew": charmap.ISO8859_8,
	"gb2312": simplifiedchinese.GBK, "gbk": simplifiedchinese.GBK, "gb18030": simplifiedchinese.GB18030, "big5": traditionalchinese.Big5,
	"sjis": japanese.ShiftJIS, "cp932": japanese.ShiftJIS, "ujis": japanese.EUCJP, "eucjpms": japanese.EUCJP, "euckr": korean.EUCKR,
	"ucs2": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "utf16": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "utf32": utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

// converterFor returns nil for text that is UTF-8 already.
func converterFor(charset string) (_ converter, known bool) {
	switch charset {
	case "utf8mb4", "utf8mb3", "utf8", "ascii":
		return nil, true
	case "latin1":
		return appendLatin1, true
	}
	from, known := charsets[charset]
	if !known {
		return nil, false
	}
	decoder := from.NewDecoder()
	return func(dst, text []byte) []byte {
		converted, _ := decoder.Bytes(text) // what cannot be converted becomes U+FFFD
		return append(dst, converted...)
	}, true
}

// MySQL's latin1 is Windows-1252, with the five gaps taken for control characters.
func appendLatin1(dst, text []byte) []byte {
	for _, c := range text {
		r := charmap.Windows1252.DecodeByte(c)
		if r == utf8.RuneError {
			r = rune(c)
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}
