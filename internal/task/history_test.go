package task_test

import (
	"testing"
	"time"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

func TestTopicThatIsReadBackIsExpendableAWeekAfterReading(t *testing.T) {
	text := func(name string) topology.Topic[string, string] {
		return topology.NewTopic(name, codec.String, codec.String)
	}
	in, late := text("in"), text("late")
	r := newRig(t, func(b *topology.Builder) {
		topology.Read(b, in).To(late)
		topology.Read(b, late).To(text("out"))
	})
	const hour, day = int64(time.Hour / time.Millisecond), 24

	// A record comes every hour for ten days, and the service restarts as often. So record n is
	// read at hour n.
	for now := range int64(20 * day) {
		if now < 10*day {
			r.append("in", nil, []byte("x"))
		}
		r.mustRun(t)
		got := r.offsets["late"].Expendable
		if least, most := min(max(now-8*day, 0), 10*day), min(max(now-7*day+1, 0), 10*day); got < least || got > most {
			t.Fatalf("at hour %d, %d records are expendable; want those read 7 to 8 days ago or earlier: %d to %d", now, got, least, most)
		}
		r.now += hour
	}
	if got := r.offsets["in"].Expendable; got != 0 {
		t.Errorf("%d records of the input are expendable", got)
	}
}
