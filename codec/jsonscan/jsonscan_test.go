package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec/jsonscan"
)

// tree reads a value as encoding/json does with UseNumber.
func tree(s *jsonscan.Scanner) any {
	switch s.Kind() {
	case jsonscan.Object:
		members := map[string]any{}
		for name := range s.Members() {
			members[string(name)] = tree(s)
		}
		return members
	case jsonscan.Array:
		elements := []any{}
		for range s.Elements() {
			elements = append(elements, tree(s))
		}
		return elements
	default:
	}
	switch kind, text := s.Value(); kind {
	case jsonscan.String:
		return string(text)
	case jsonscan.Number:
		return json.Number(text)
	case jsonscan.Bool:
		return string(text) == "true"
	default:
		return nil
	}
}

func agreeWithTheStandardLibrary(t interface{ Fatalf(string, ...any) }, s *jsonscan.Scanner, data []byte) {
	valid := json.Valid(data)
	s.Reset(data)
	if raw := s.Skip(); (s.End() == nil) != valid || valid && !bytes.Equal(raw, bytes.TrimSpace(data)) {
		t.Fatalf("skipping %q gave %q and %v; valid is %v", data, raw, s.Err(), valid)
	}
	s.Reset(data)
	got := tree(s)
	if (s.End() == nil) != valid {
		t.Fatalf("reading %q gave %v; valid is %v", data, s.Err(), valid)
	}
	var want any
	decoder := json.NewDecoder(bytes.NewReader(data))
	if decoder.UseNumber(); valid && utf8.Valid(data) && (decoder.Decode(&want) != nil || !reflect.DeepEqual(got, want)) {
		t.Fatalf("read %q as %#v; want %#v", data, got, want)
	}
}

var samples = []string{
	`{"a":"a string of over eight bytes","b":[1,-0.5e+3,true,false,null],"c":{"d":{}},"":[]}`,
	` { "é\n" : "\ud83d\ude00 \ud83d \"\\\/\b\f\r\t" , "x" : [ 0 , 10E2 ] } `,
	`"text"`, `-12`, `[[],{"k":"v","k":"w"}]`,
}

func TestAgreesWithTheStandardLibraryOnTextThatIsNearlyJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s jsonscan.Scanner // which remembers from one text to the next
		sample := rapid.SampledFrom(samples).Draw(t, "sample")
		agreeWithTheStandardLibrary(t, &s, []byte(sample))
		for at := range len(sample) {
			other := rapid.SampledFrom([]string{"", `"`, `\`, ",", ":", "{", "}", "[", "]", "0", "e", ".", "-", " ", "\x00", "\x1f", "\xa2", "u"}).Draw(t, "other")
			for _, changed := range []string{sample[:at], sample[:at] + other + sample[at:], sample[:at] + other + sample[at+1:]} {
				agreeWithTheStandardLibrary(t, &s, []byte(changed))
			}
		}
	})
}

func TestNestingIsLimited(t *testing.T) {
	var s jsonscan.Scanner
	for depth, refused := range map[int]bool{jsonscan.MaxDepth: false, jsonscan.MaxDepth + 1: true} {
		s.Reset([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)))
		if s.Skip(); (s.End() != nil) != refused {
			t.Errorf("at depth %d the error is %v", depth, s.Err())
		}
	}
}

func TestAnErrorSaysWhereAndWhatWasWanted(t *testing.T) {
	var s jsonscan.Scanner
	s.Reset([]byte(`{"a":1 "b":2}`))
	if s.Skip(); s.End() == nil || s.Err().Error() != `unexpected "\"" at byte 7; want a comma or }` {
		t.Errorf("the error is %v", s.Err())
	}
}

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample), []byte(sample))
	}
	f.Fuzz(func(t *testing.T, earlier, data []byte) {
		var s jsonscan.Scanner
		agreeWithTheStandardLibrary(t, &s, earlier)
		agreeWithTheStandardLibrary(t, &s, data)
	})
}
