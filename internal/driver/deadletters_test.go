package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

type price struct {
	ID    string `cdc:"id,key"`
	Cents int64  `cdc:"cents"`
}

// pricing copies each price. Until it is fixed, it fails on odd ones: before the shuffle if they
// are under 100, and else behind it.
func pricing(fixed bool) func(*topology.Builder) {
	refuse := func(wrong func(int64) bool) func(string, int64) (int64, error) {
		return func(_ string, cents int64) (int64, error) {
			if !fixed && cents%2 == 1 && wrong(cents) {
				return 0, errors.New("odd price")
			}
			return cents, nil
		}
	}
	return func(b *topology.Builder) {
		changes := cdc.Read(b, "prices", "rows", cdc.Table[price]{Name: "prices"}).Rekey(func(c cdc.Change[price]) string { return c.Row.ID })
		cents := changes.Map(func(_ string, c cdc.Change[price]) int64 { return c.Row.Cents })
		shuffled := cents.TryMap(refuse(func(cents int64) bool { return cents < 100 })).Repartition("by-id")
		shuffled.TryMap(refuse(func(int64) bool { return true })).To(echoes)
	}
}

// canal makes one message of rows such as "a:1".
func canal(rows ...string) string {
	for i, row := range rows {
		id, cents, _ := strings.Cut(row, ":")
		rows[i] = fmt.Sprintf(`{"id":%q,"cents":%q}`, id, cents)
	}
	return `{"data":[` + strings.Join(rows, ",") + `],"database":"shop","table":"prices","isDdl":false,"type":"INSERT"}`
}

func (r *rig) letterBox() *LetterBox {
	box, err := OpenLetterBox(r.Context(), "app", r.config)
	r.must(err)
	r.Cleanup(box.Close)
	return box
}

func (r *rig) replayAll(want int) {
	r.Helper()
	sent, err := r.letterBox().Replay(r.Context(), func(*DeadLetter) bool { return true })
	if r.must(err); len(sent) != want {
		r.Fatalf("%d letters were replayed; want %d", len(sent), want)
	}
}

func (r *rig) expectEchoes(want string) {
	r.Helper()
	byKey := map[string][]string{}
	for _, record := range r.read("echoes") {
		byKey[string(record.Key)] = append(byKey[string(record.Key)], string(record.Value))
	}
	if got := fmt.Sprint(byKey); got != want {
		r.Fatalf("the output is %s; want %s", got, want)
	}
}

func TestReplayBringsEachLetterBackOnceUnlessItsRowHasChanged(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.create("prices", 2)
		r.send("prices", 1,
			canal("alone:1"), canal("sibling:2", "row:3"), canal("shuffled:101"),
			canal("twice:5"), canal("twice:7"),
			canal("changed:9"), canal("changed:10"), canal("changedBehind:103"), canal("changedBehind:104"),
			canal("changedAfterFix:11"),
		)
		r.drain(pricing(false))
		r.replayAll(8) // too early, so they all fail again, or are outdated already
		r.drain(pricing(false))
		r.expectEchoes("map[changed:[10] changedBehind:[104] sibling:[2]]")

		r.send("prices", 1, canal("changedAfterFix:12"))
		r.drain(pricing(true))
		r.replayAll(6)
		r.replayAll(0)
		r.drain(pricing(true))
		r.drain(pricing(true))
		r.expectEchoes("map[alone:[1] changed:[10] changedAfterFix:[12] changedBehind:[104] row:[3] shuffled:[101] sibling:[2] twice:[5 7]]")

		letters, err := r.letterBox().List(r.Context())
		r.must(err)
		fromOrigin := slices.DeleteFunc(letters, func(l *DeadLetter) bool { return l.Origin != r.topic("prices:1:0") || l.State != Replayed })
		if len(fromOrigin) != 2 {
			r.Errorf("%d replayed letters name the first record; want its two failures", len(fromOrigin))
		}
	})
}

// A pickySink refuses odd numbers while it is picky.
type pickySink struct {
	picky bool
	taken []int64
}

func (s *pickySink) Write(_ context.Context, batch topology.Batch[string, int64]) (map[int64]error, error) {
	refused := map[int64]error{}
	for _, r := range batch.Records {
		if s.picky && r.Value%2 == 1 {
			refused[r.Origin.Offset] = errors.New("odd")
		} else {
			s.taken = append(s.taken, r.Value)
		}
	}
	return refused, nil
}

func TestWhatASinkRefusedIsReplayedToThatSinkAlone(t *testing.T) {
	r := newFakeRig(t)
	picky, easy := &pickySink{picky: true}, new(pickySink)
	declare := func(b *topology.Builder) {
		topology.Read(b, numbers).To(echoes)
		processors.WriteTo(b, numbers, "easy", easy)
		processors.WriteTo(b, numbers, "picky", picky)
	}
	r.create("numbers", 1)
	r.send("numbers", 0, "k=1", "k=2")
	for range 2 { // the first replay is refused again
		r.drain(declare)
		r.replayAll(1)
	}
	picky.picky = false
	r.drain(declare)
	r.expectEchoes("map[k:[1 2]]")
	if got := fmt.Sprint(easy.taken, picky.taken); got != "[1 2] [2 1]" {
		t.Errorf("the sinks took %s; want each number once", got)
	}
}

func TestReplayIsRefusedOnceLaterInputIsGone(t *testing.T) {
	r := newFakeRig(t)
	r.create("prices", 1)
	r.send("prices", 0, canal("a:1"), canal("a:2"), canal("b:2"))
	r.drain(pricing(false))
	var below kadm.Offsets
	below.Add(kadm.Offset{Topic: "prices", At: 2})
	_, err := r.admin.DeleteRecords(t.Context(), below)
	r.must(err)

	r.replayAll(1)
	r.drain(pricing(true))
	r.expectEchoes("map[a:[2] b:[2]]")
	letters, err := r.letterBox().List(t.Context())
	if r.must(err); len(letters) != 2 || !strings.Contains(letters[1].Cause, "might override a later change") {
		t.Errorf("the letters are %v; want a second that says why", letters)
	}
}

func TestLettersFromBeforeAResetAreNotReplayed(t *testing.T) {
	r := newFakeRig(t)
	r.create("prices", 1)
	r.send("prices", 0, canal("a:1"))
	service := r.drain(pricing(false))
	_, err := service.Reset(t.Context(), true)
	r.must(err)
	r.drain(pricing(true))
	r.replayAll(0)
	r.expectEchoes("map[a:[1]]")
}
