package processors_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
	"github.com/millrace-go/millrace/topologytest"
)

// An event is at a number of seconds since the epoch.
type event struct {
	Key string
	At  int64
	ID  string
}

func (e event) time() time.Time { return time.Unix(e.At, 0) }
func (e event) key() string     { return e.Key }

var (
	leftEvents  = topology.NewTopic("left", codec.String, codec.JSON[event]())
	rightEvents = topology.NewTopic("right", codec.String, codec.JSON[event]())
	pairLines   = topology.NewTopic("pairs", codec.String, codec.String)
	lateEvents  = topology.NewTopic("late", codec.String, codec.JSON[event]())
)

// minuteJoin re-keys both inputs and left-joins them by the minute, as "left+right".
func minuteJoin(delay time.Duration) func(*topology.Builder) {
	return func(b *topology.Builder) {
		left := topology.Read(b, leftEvents).EventTime(event.time, delay).KeyBy("lefts", event.key)
		right := topology.Read(b, rightEvents).EventTime(event.time, delay).KeyBy("rights", event.key)
		pairs, lateLeft, lateRight := processors.LeftJoin(left, right, "join", processors.Tumbling(time.Minute))
		pairs.Map(func(_ string, p processors.Windowed[processors.Joined[event, event]]) string {
			return p.Value.Left.ID + "+" + p.Value.Right.ID
		}).To(pairLines)
		lateLeft.Merge(lateRight).To(lateEvents)
	}
}

func newMinuteJoin(t *testing.T, leftPartitions int) *topologytest.Cluster {
	return topologytest.New(t, minuteJoin(0), topologytest.Options{InputPartitions: map[string]int{"left": leftPartitions}})
}

// sendAt sends events of one key, whose IDs are their times.
func sendAt(c *topologytest.Cluster, topic topology.Topic[string, event], partition int, seconds ...int64) {
	for _, at := range seconds {
		c.SendTo(topic, partition, "", event{"k", at, fmt.Sprint(at)})
	}
}

func expectJoin(t *testing.T, c *topologytest.Cluster, pairs, late string) {
	t.Helper()
	c.Run()
	var lateIDs []string
	for _, e := range c.Values(lateEvents) {
		lateIDs = append(lateIDs, e.ID)
	}
	if got := strings.Join(c.Values(pairLines), " "); got != pairs {
		t.Errorf("pairs are %q; want %q", got, pairs)
	}
	if got := strings.Join(lateIDs, " "); got != late {
		t.Errorf("late records are %q; want %q", got, late)
	}
}

func TestSilenceClosesTheOpenWindow(t *testing.T) {
	c := newMinuteJoin(t, 1)
	sendAt(c, leftEvents, 0, 10, 20, 50)
	sendAt(c, rightEvents, 0, 30)
	c.Advance(15 * time.Second)
	expectJoin(t, c, "", "")
	c.Advance(6 * time.Second) // 10s to be idle, and 10s more from 50 to 60
	expectJoin(t, c, "10+30 20+30 50+30", "")
}

func TestEmptyInputHoldsTimeOnlyUntilIdleAndCannotTakeItBack(t *testing.T) {
	c := newMinuteJoin(t, 1)
	sendAt(c, leftEvents, 0, 10, 70)
	c.Advance(9 * time.Second)
	expectJoin(t, c, "", "")
	c.Advance(2 * time.Second)
	expectJoin(t, c, "10+", "")

	sendAt(c, rightEvents, 0, 20, 80)
	c.Drain()
	expectJoin(t, c, "10+ 70+80", "20")
}

func TestTimeReachesTheFurthestOfIdlePartitions(t *testing.T) {
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		c := newMinuteJoin(t, 2)
		stops := [2]int64{70, 130}
		for _, partition := range order {
			sendAt(c, leftEvents, partition, stops[partition])
			c.Advance(3 * time.Second)
		}
		c.Advance(8 * time.Second)
		expectJoin(t, c, "70+", "")
		sendAt(c, leftEvents, 0, 119, 121)
		expectJoin(t, c, "70+", "119")
	}
}

func TestClosedWindowStaysClosedAfterARestart(t *testing.T) {
	c := newMinuteJoin(t, 2)
	sendAt(c, leftEvents, 0, 10, 70)
	c.Advance(11 * time.Second)
	c.Restart()
	sendAt(c, leftEvents, 0, 30) // late by its own partition's watermark
	sendAt(c, leftEvents, 1, 31) // late only because the window really closed
	c.Advance(20 * time.Second)
	expectJoin(t, c, "10+", "30 31")

	want := map[string]string{"origin": "left:0:2", "window": "[0,60000)", "watermark": "70000", "reason": "late"}
	if got := c.Read(lateEvents)[0].Headers; !maps.Equal(got, want) {
		t.Errorf("headers are %v; want %v", got, want)
	}
}

func TestWronglyDatedRecordsMakeNoOtherLate(t *testing.T) {
	const day, hour = 86400, 3600
	c := topologytest.New(t, minuteJoin(0), topologytest.Options{Start: time.Unix(100, 0)})
	sendAt(c, leftEvents, 0, 10, 365*day, 20, 3*hour, 30)
	c.Advance(10 * time.Minute)
	sendAt(c, leftEvents, 0, 70)
	c.Drain()
	sendAt(c, leftEvents, 0, 130, 3*hour+1)
	c.Drain()
	// The drain closed the stray record's window, but took time no further for it.
	expectJoin(t, c, "10+ 20+ 30+ 70+ 10800+ 130+", "10801")

	letters := c.DeadLetters()
	if len(letters) != 1 || letters[0].Headers["origin"] != "left:0:1" || !strings.Contains(letters[0].Headers["cause"], "over a day ahead") {
		t.Errorf("dead letters are %v; want the record dated next year", letters)
	}
}

func TestStreamInAnUnconfiguredTimeZoneStillWorks(t *testing.T) {
	const zone = 8 * 3600
	c := topologytest.New(t, minuteJoin(0), topologytest.Options{Start: time.Unix(100, 0)})
	sendAt(c, leftEvents, 0, zone+50)
	c.Advance(21 * time.Second)
	expectJoin(t, c, "28850+", "")

	sendAt(c, leftEvents, 0, zone+70, zone+130)
	sendAt(c, rightEvents, 0, zone+71, zone+131)
	expectJoin(t, c, "28850+ 28870+28871", "")
}

func TestBacklogAfterAnOutageIsLateOnlyForWindowsThatWereOpen(t *testing.T) {
	c := newMinuteJoin(t, 2)
	sendAt(c, leftEvents, 0, 10)
	sendAt(c, leftEvents, 1, 11)
	sendAt(c, rightEvents, 0, 12)
	c.Advance(10 * time.Minute)

	// The partitions' backlogs come one after another.
	sendAt(c, leftEvents, 0, 50, 70, 610)
	c.Advance(2 * time.Second)
	sendAt(c, leftEvents, 1, 71, 611)
	c.Advance(2 * time.Second)
	sendAt(c, rightEvents, 0, 72, 612)
	expectJoin(t, c, "10+12 11+12 70+72 71+72", "50")
}

func TestEmptyPartitionsDoNotHoldUpABacklog(t *testing.T) {
	c := newMinuteJoin(t, 4)
	for _, topic := range []topology.Topic[string, event]{leftEvents, rightEvents} {
		for at := range int64(40_000) {
			c.SendTo(topic, 0, "", event{fmt.Sprint(at), at, strings.Repeat("x", 200)})
		}
	}
	c.Run()
	if closed := len(c.Values(pairLines)); closed < 20_000 {
		t.Errorf("%d results came before the idle timeout; want most of 40000", closed)
	}
}

func TestLeftJoinEqualsABatchCalculation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := rapid.Int64Range(0, 90).Draw(t, "delay")
		partitions := map[string]int{"left": rapid.IntRange(1, 3).Draw(t, "left"), "right": rapid.IntRange(1, 3).Draw(t, "right")}
		c := topologytest.New(t, minuteJoin(time.Duration(delay)*time.Second), topologytest.Options{
			Partitions: rapid.IntRange(1, 4).Draw(t, "partitions"), InputPartitions: partitions,
			Seed: rapid.Uint64Min(1).Draw(t, "seed"),
		})
		type slot struct {
			key    string
			window int64
		}
		var wantLate []string
		onTime := map[string]map[slot][]string{"left": {}, "right": {}}
		for _, topic := range []topology.Topic[string, event]{leftEvents, rightEvents} {
			for partition := range partitions[topic.Name()] {
				greatest := int64(-1000)
				// Partitions run at very different speeds through event time.
				speed := rapid.Int64Range(1, 40).Draw(t, "speed")
				for i, jitter := range rapid.SliceOfN(rapid.Int64Range(0, 120), 1, 30).Draw(t, "jitter") {
					e := event{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key"), int64(i)*speed + jitter, fmt.Sprint(topic.Name(), partition, ".", i)}
					c.SendTo(topic, partition, "", e)
					if s := (slot{e.Key, e.At / 60}); (s.window+1)*60 <= greatest-delay {
						wantLate = append(wantLate, e.ID)
					} else {
						onTime[topic.Name()][s] = append(onTime[topic.Name()][s], e.ID)
					}
					greatest = max(greatest, e.At)
				}
			}
		}
		var want []string
		for s, lefts := range onTime["left"] {
			rights := onTime["right"][s]
			if rights == nil {
				rights = []string{""}
			}
			for _, l := range lefts {
				for _, r := range rights {
					want = append(want, l+"+"+r)
				}
			}
		}
		if rapid.Bool().Draw(t, "run before the drain") {
			c.Run()
		}
		c.Drain()

		var late []string
		for _, e := range c.Values(lateEvents) {
			late = append(late, e.ID)
		}
		expectSameElements(t, "pairs", c.Values(pairLines), want)
		expectSameElements(t, "late records", late, wantLate)
	})
}

func expectSameElements(t topologytest.TB, what string, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		t.Fatalf("%s are\n%v; want\n%v", what, got, want)
	}
}

func TestWindowOfManyMegabytesClosesInPassesAcrossCrashes(t *testing.T) {
	const keys = 4000 // in one partition, enough for three levels of shards
	c := topologytest.New(t, minuteJoin(0), topologytest.Options{Partitions: 1, Seed: 7})
	padding := strings.Repeat(" ", 700)
	var want []string
	for round := range 2 {
		for key := range keys {
			id := fmt.Sprint(key, ".", round)
			c.SendTo(leftEvents, 0, "", event{fmt.Sprint(key, padding), 10, id})
			want = append(want, fmt.Sprint(id, "+", key))
		}
		c.Run()
		c.Restart()
	}
	for key := range keys {
		c.SendTo(rightEvents, 0, "", event{fmt.Sprint(key, padding), 20, fmt.Sprint(key)})
	}
	sendAt(c, leftEvents, 0, 70, 30)
	c.Drain()

	got := c.Values(pairLines)
	if first, second := slices.Index(got, "17.0+17"), slices.Index(got, "17.1+17"); second != first+1 {
		t.Errorf("one key's results are at %d and %d; want them together, in order", first, second)
	}
	expectSameElements(t, "pairs", got, append(want, "70+"))
	if late, left := len(c.Values(lateEvents)), c.StateSizes("join")["rows"]; late != 1 || left != 0 {
		t.Errorf("%d late records, and %d segments left; want 1 and 0", late, left)
	}
}
