package codec_test

import (
	"encoding/json"
	"encoding/json/jsontext"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/internal/codectest"
	"github.com/millrace-go/millrace/decimal"
)

type document struct {
	Name  string           `json:"name"`
	ID    uint64           `json:"id,omitempty"`
	Price *decimal.Decimal `json:"price,omitempty"`
	Tags  []string         `json:"tags,omitempty"`
	Raw   json.RawMessage  `json:"raw,omitempty"`
}

func TestJSONIsCompactAndUnescaped(t *testing.T) {
	c := codec.JSON[document]()
	wantText(t, c, document{"<a&b>北京", 1<<64 - 1, new(decimal.New(10, 2)), []string{"x"}, json.RawMessage(`[1]`)},
		`{"name":"<a&b>北京","id":18446744073709551615,"price":"0.10","tags":["x"],"raw":[1]}`)
	wantEqual(t, decode(t, c, encode(t, c, document{Name: "a\xffb"})).Name, "a\uFFFDb")
}

func TestJSONAcceptsByteOrderMarkSpaceAndUnknownFields(t *testing.T) {
	wantEqual(t, decode(t, codec.JSON[document](), []byte("\uFEFF \t{\"name\":\"a\",\"other\":[{}]}\r\n")), document{Name: "a"})
}

func TestJSONDecodeSharesNothing(t *testing.T) {
	c, tags := codec.JSON[document](), []string{"old"}
	value := document{ID: 1, Tags: tags}
	wantEqual(t, c.Decode([]byte(`{"name":"one","tags":["new"],"raw":[1]}`), &value), nil)
	decode(t, c, []byte(`{"name":"two","tags":["two"],"raw":[2]}`))
	wantEqual(t, value, document{Name: "one", Tags: []string{"new"}, Raw: json.RawMessage(`[1]`)})
	wantEqual(t, tags[0], "old")
}

func TestJSONRefusesBadInput(t *testing.T) {
	for _, text := range []string{
		"", " ", "null", "\uFEFF null\n", "{} x", "{}{}", "{}\x00", `{"name":"a"`, `{"name":1}`, `{"id":-1}`, `{"id":1.5}`,
		`{"id":18446744073709551616}`, `{"other":[1,,2]}`, "{\"name\":\"\xb1\xb1\"}", `[]`,
		`{"other":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}",
	} {
		if err := codec.JSON[document]().Decode([]byte(text), new(document)); err == nil {
			t.Errorf("accepted %.40q", text)
		}
	}
}

func TestJSONNullIsOnlyForTypesThatWriteIt(t *testing.T) {
	wantText(t, codec.JSON[*document](), nil, "null")
	wantText(t, codec.JSON[[]int](), nil, "null")
	wantError(t, codec.JSON[int]().Decode([]byte("null"), new(int)), "null", "int")
	wantError(t, codec.JSON[time.Time]().Decode([]byte("null"), new(time.Time)), "null")
}

func TestJSONRefusesWhatItCannotWrite(t *testing.T) {
	wantError(t, codec.Check(codec.JSON[box[chan int]]()), "chan int")
	wantEqual(t, codec.Check(codec.JSON[struct{ *time.Time }]()), nil) // whose zero value panics
	type ring struct{ Next *ring }
	cyclic := &ring{}
	cyclic.Next = cyclic
	dst, err := codec.JSON[ring]().Append([]byte("kept"), cyclic)
	wantError(t, err)
	wantEqual(t, string(dst), "kept")
}

func FuzzJSONDecode(f *testing.F) {
	f.Add(`{"name":"a\n\ud83d\ude00","id":7,"price":1.50,"tags":["x"],"raw":{"a":[1e3,null]},"other":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		var got, want document
		if codec.JSON[document]().Decode([]byte(text), &got) != nil {
			return
		}
		wantEqual(t, json.Unmarshal([]byte(strings.TrimPrefix(text, "\uFEFF")), &want), nil)
		wantEqual(t, got, want)
	})
}

// ticks has only the streaming methods of encoding/json/v2.
type ticks struct{ n int64 }

func (k ticks) MarshalJSONTo(enc *jsontext.Encoder) error { return enc.WriteToken(jsontext.Int(k.n)) }

func (k *ticks) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err == nil {
		k.n, err = token.Int()
	}
	return err
}

func TestJSONUsesStreamingMethodsAndUUIDs(t *testing.T) {
	type row struct {
		Age ticks
		ID  uuid.UUID
	}
	const id = "f2aae881-1aad-400f-b367-62b05c9c0ba0"
	c, want := codec.JSON[row](), row{ticks{4}, uuid.MustParse(id)}
	text := codectest.Encode(t, c, want)
	if string(text) != `{"Age":4,"ID":"`+id+`"}` {
		t.Errorf("wrote %s", text)
	}
	if got := codectest.Decode(t, c, text); got != want {
		t.Errorf("read %v, want %v", got, want)
	}
}
