package codec_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
)

type cents int

func (c cents) MarshalJSON() ([]byte, error) { return c.AppendJSON(nil) }

func (c cents) AppendJSON(dst []byte) ([]byte, error) {
	if c == 1<<40 {
		return dst, errors.New("too dear")
	}
	return strconv.AppendQuote(dst, strconv.Itoa(int(c))+"c"), nil
}

type shouted string

func (s shouted) MarshalText() ([]byte, error) { return []byte(s + "!"), nil }

type PlainPart struct {
	Small int8
	Price cents `json:"price"`
}

type plainRow struct {
	Text    string `json:"the-text"`
	Skipped int    `json:"-"`
	Count   uint64
	Byte    byte
	Flag    bool
	Part    PlainPart
	Maybe   *PlainPart
}

func writesAsTheStandardLibrary[T any](t *testing.T) {
	t.Helper()
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.Make[T]().Draw(t, "value")
		got, err := codec.JSON[T]().Append([]byte(" "), &value)
		want, wantErr := json.Marshal(&value)
		var gotTree, wantTree any
		if (err == nil) != (wantErr == nil) ||
			err == nil && (errors.Join(json.Unmarshal(got, &gotTree), json.Unmarshal(want, &wantTree)) != nil || !reflect.DeepEqual(gotTree, wantTree)) {
			t.Fatalf("wrote %s, %v; want %s, %v", got, err, want, wantErr)
		}
	})
}

func TestJSONOfRowsPlainOrNotIsThatOfTheStandardLibrary(t *testing.T) {
	writesAsTheStandardLibrary[plainRow](t)
	writesAsTheStandardLibrary[struct{}](t)
	writesAsTheStandardLibrary[struct{ PlainPart }](t)
	writesAsTheStandardLibrary[struct{ Name shouted }](t)
	writesAsTheStandardLibrary[struct{ Span time.Duration }](t)
	writesAsTheStandardLibrary[struct{ Count *int }](t)
	writesAsTheStandardLibrary[struct {
		A int `json:"a,omitempty"`
		B int `json:",string"`
	}](t)
}

func TestJSONNamesTheFieldThatFailed(t *testing.T) {
	_, err := codec.JSON[plainRow]().Append(nil, &plainRow{Maybe: &PlainPart{Price: 1 << 40}})
	wantError(t, err, "field Maybe.price: too dear")
}
