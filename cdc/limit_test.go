package cdc_test

import (
	"strings"
	"testing"

	"github.com/millrace-go/millrace/cdc"
)

func TestMessageAtALimitIsReadAndOneOverIsRefused(t *testing.T) {
	const row = `{"id":1,"qty":1}`
	many := func(rows int) string {
		return `{"database":"shop","table":"items","type":"INSERT","data":[` + strings.Repeat(row+",", rows-1) + row + `]}`
	}
	deep := func(depth int) string {
		return `{"id":1,"qty":1,"extra":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `}`
	}
	d, err := cdc.NewDecoder(items)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		within, over string
		rows         int
		cause        string
	}{
		{many(cdc.MaxRows), many(cdc.MaxRows + 1), cdc.MaxRows, "over 100000 rows"},
		{deep(10_000), deep(10_001), 1, "depth"},
	} {
		if _, err := d.Decode([]byte(test.over)); err == nil || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("over the limit, the error is %v; want one with %q", err, test.cause)
		}
		if rows, err := d.Decode([]byte(test.within)); err != nil || len(rows) != test.rows {
			t.Errorf("at the limit there are %d rows and the error %v; want %d rows", len(rows), err, test.rows)
		}
	}
}
