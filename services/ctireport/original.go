package main

import "strconv"

// An original keeps an event as it came, which only the subject's task can tell is needed. Most
// are plain: just the known fields, in order, without spaces or escapes. Those can be written
// again from their fields, so they need not cross the shuffle.
type original struct {
	Text string // empty if it is plain
	// Quoted has a bit for each field of a plain event that was a string.
	Quoted uint8
}

// plainSyntaxBytes is the length of a plain event without its values and their quotes.
const plainSyntaxBytes = len(`{"mainType":,"extType":,"vccId":,"modeParm":,"state":,"timestamp":}`)

func (o original) text(subject, state string, millis int64) string {
	if o.Text != "" {
		return o.Text
	}
	fields := splitKey(subject)
	text, separator := "", "{"
	for i, value := range append(fields[:], state, strconv.FormatInt(millis, 10)) {
		if o.Quoted&(1<<i) != 0 {
			value = `"` + value + `"`
		}
		text, separator = text+separator+`"`+fieldNames[i]+`":`+value, ","
	}
	return text + "}"
}
