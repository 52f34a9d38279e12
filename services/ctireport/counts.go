package main

import "github.com/millrace-go/millrace/processors"

// A tally is a number of events, and the time of the newest.
type tally struct {
	Count, Newest int64
}

func newTally(_ string, e event) tally { return tally{1, e.Millis} }

func (t tally) plus(other tally) tally {
	return tally{t.Count + other.Count, max(t.Newest, other.Newest)}
}

type countRow struct {
	MainType  string `json:"mainType"`
	ExtType   string `json:"extType"`
	Timestamp int64  `json:"timestamp"`
	Added     int64  `json:"added"`
	Count     int64  `json:"count"`
}

// growth gives each running total its difference from the one before.
func growth(k *processors.Keyed[string, countRow]) processors.Handlers[tally] {
	reported := k.NewValue[int64]("reported")
	return processors.Handlers[tally]{OnRecord: func(t tally) error {
		before, _ := reported.Get()
		reported.Set(t.Count)
		pair := splitKey(k.Key())
		k.Emit(countRow{pair[0], pair[1], t.Newest, t.Count - before, t.Count})
		return nil
	}}
}
