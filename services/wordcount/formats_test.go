package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/formattest"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

func TestResumesFromEveryStoredFormat(t *testing.T) {
	var words []string
	for i := range 120 {
		words = append(words, fmt.Sprintf("%d,word%d", 100_000+i*400-i%11/10*9000, i%7))
	}
	formattest.Check(t, formattest.Case{
		Name: "wordcount", Inputs: map[string][]string{"words": words}, Running: []string{"wordcount.totals"},
		Declare: func(b *topology.Builder) {
			if err := build(b, &service.WindowFlags{Window: 5 * time.Second, Delay: 2 * time.Second}, nil); err != nil {
				t.Fatal(err)
			}
		},
	})
}
