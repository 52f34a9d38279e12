package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-json"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/mysql/binlog"
	"github.com/millrace-go/millrace/topology"
)

// A vessel is a row of the list. Its column may be of any type that holds a number.
type vessel struct {
	MMSI cdc.Null[string] `cdc:"mmsi,required"`
}

// listing reports false for an MMSI that is NULL or no number, which no position can have.
func (v vessel) listing() (mmsi, bool) {
	ship, err := parseMMSI([]byte(v.MMSI.V))
	return ship, err == nil
}

// A keyedVessel has the columns of its primary key, other than mmsi, mapped to its further fields.
type keyedVessel struct {
	vessel
	Key0, Key1, Key2, Key3 cdc.Null[string]
}

const maxKeyColumns = 4

// An eventList keeps the list from change events or bare rows, where there is no MySQL.
type eventList struct {
	table  string
	log    *zap.Logger
	counts *topology.TableEditor[mmsi, int]
	// ships holds each row's MMSI by its identity, so that an event which is repeated counts once.
	ships    map[keyedVessel]mmsi
	decoders map[string]*cdc.Decoder[keyedVessel]
}

func listFromEvents(b *topology.Builder, table string, log *zap.Logger) (topology.GlobalTable[mmsi, int], error) {
	_, err := cdc.NewDecoder(cdc.Table[vessel]{Name: table})
	return topology.FoldGlobalTable(b, vesselInput, func(counts *topology.TableEditor[mmsi, int]) func(_, value []byte) error {
		return (&eventList{table, log, counts, map[keyedVessel]mmsi{}, map[string]*cdc.Decoder[keyedVessel]{}}).apply
	}), err
}

func (l *eventList) apply(_, message []byte) error {
	key := primaryKey(message)
	decoder, err := l.decoderFor(key)
	if err != nil {
		return err
	}
	rows, err := decoder.Decode(message)
	if errors.Is(err, cdc.ErrLostChanges) && strings.Contains(err.Error(), "was truncated") {
		l.counts.Clear()
		clear(l.ships)
		return nil
	}
	for _, row := range rows {
		if row.Err != nil {
			return row.Err
		}
		change := row.Change
		if change.HasBefore {
			l.remove(change.Before.identity(key))
		}
		id := change.Row.identity(key)
		if l.remove(id); change.Op == cdc.Delete {
			continue
		}
		if ship, listed := change.Row.listing(); listed {
			l.ships[id] = ship
			binlog.Count(l.counts, ship, true)
		} else if change.Row.MMSI.Valid {
			l.log.Warn("a vessel is left out, since its mmsi is no number", zap.String("mmsi", change.Row.MMSI.V))
		}
	}
	return err
}

func (l *eventList) remove(id keyedVessel) {
	if ship, found := l.ships[id]; found {
		delete(l.ships, id)
		binlog.Count(l.counts, ship, false)
	}
}

// primaryKey returns the columns that a Canal or Maxwell event names, or else id.
func primaryKey(message []byte) []string {
	var event struct {
		Canal   []string `json:"pkNames"`
		Maxwell []string `json:"primary_key_columns"`
	}
	_ = json.Unmarshal(bytes.TrimPrefix(message, []byte("\ufeff")), &event) // the decoder says what is wrong
	if key := append(event.Canal, event.Maxwell...); len(key) > 0 {         //nolint:gocritic // at most one is set
		return key
	}
	return []string{"id"}
}

func isMMSI(column string) bool { return strings.EqualFold(column, "mmsi") }

func (l *eventList) decoderFor(key []string) (decoder *cdc.Decoder[keyedVessel], err error) {
	name := strings.Join(key, ", ")
	if decoder = l.decoders[name]; decoder != nil {
		return decoder, nil
	}
	table := cdc.Table[keyedVessel]{Name: l.table, Columns: map[string]string{}}
	for i, column := range slices.DeleteFunc(slices.Clone(key), isMMSI) {
		table.Columns[fmt.Sprint("Key", i)] = column
	}
	if len(table.Columns) > maxKeyColumns {
		return nil, fmt.Errorf("the primary key is %s; local reads up to %d columns besides mmsi", name, maxKeyColumns)
	}
	l.decoders[name], err = cdc.NewDecoder(table)
	return l.decoders[name], err
}

// identity leaves only what tells rows apart: their key, or without one their MMSI.
func (v keyedVessel) identity(key []string) keyedVessel {
	ship, _ := v.listing()
	if v.vessel = (vessel{}); v == (keyedVessel{}) || slices.ContainsFunc(key, isMMSI) {
		v.MMSI.V = ship.String()
	}
	return v
}
