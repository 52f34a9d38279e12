package service

import (
	"bufio"
	"io"
	"unicode/utf8"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"
)

type printedRecord struct {
	Topic   string            `json:"topic"`
	Key     *string           `json:"key"`
	Value   json.RawMessage   `json:"value"`
	Headers map[string]string `json:"headers"`
}

func newPrinter(to io.Writer) func([]*kgo.Record) error {
	out := bufio.NewWriterSize(to, 64<<10)
	encoder, line := json.NewEncoder(out), printedRecord{Headers: map[string]string{}}
	encoder.SetEscapeHTML(false)
	return func(records []*kgo.Record) (err error) {
		for _, r := range records {
			line.Topic, line.Key, line.Value = r.Topic, nil, r.Value
			if r.Key != nil {
				line.Key = new(string(r.Key))
			}
			if r.Value != nil && (!utf8.Valid(r.Value) || !json.Valid(r.Value)) {
				if line.Value, err = json.MarshalWithOption(string(r.Value), json.DisableHTMLEscape()); err != nil {
					return err
				}
			}
			clear(line.Headers)
			for _, h := range r.Headers {
				line.Headers[h.Key] = string(h.Value)
			}
			if err := encoder.Encode(&line); err != nil {
				return err
			}
		}
		return out.Flush()
	}
}
