package main

import (
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/formattest"
	"github.com/millrace-go/millrace/service"
	"github.com/millrace-go/millrace/topology"
)

func TestResumesFromEveryStoredFormat(t *testing.T) {
	var positions []string
	for i := range 30 {
		positions = append(positions, fmt.Sprintf(`{"mmsi":"21900000%d","lon":%d,"lat":55}`, i%3, i))
	}
	formattest.Check(t, formattest.Case{
		Name: "aisfilter", Inputs: map[string][]string{positionInput: positions},
		Tables: map[string][]string{vesselInput: {`{"id":1,"mmsi":219000000}`, `{"id":2,"mmsi":219000002}`}},
		Declare: func(b *topology.Builder) {
			if err := build(b, &flags{VesselTable: "vessel_info_main"}, &service.Env{Command: service.Local, Log: zap.NewNop()}); err != nil {
				t.Fatal(err)
			}
		},
	})
}
