package processors

import (
	"bytes"
	"slices"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/topology"
)

// Ranked is one place in a ranking.
type Ranked[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

// maxRanks bounds the work for one record, which reads the whole ranking.
const maxRanks = 1000

// TopN ranks the final results of a windowed operator, such as counts by item. For each
// group and window it emits once, when the window has closed, the n keys with the greatest
// values by compare, greatest first. Ties go to the lesser key. For one ranking of all keys,
// have groupOf return a constant. Running results are counted as filtered.
//
// A result whose ranking is out already, as can happen after idleness, goes to the late
// stream. It keeps n entries for each group and open window, and repartitions by group.
func TopN[K, G comparable, V any](
	results topology.Stream[K, Windowed[V]], name string, n int, groupOf func(K, V) G, compare func(a, b V) int,
) (rankings topology.Stream[G, Windowed[[]Ranked[K, V]]], late topology.Stream[G, Windowed[Ranked[K, V]]]) {
	type candidate = Windowed[Ranked[K, V]]
	type ranking = []Ranked[K, V]
	regroup := topology.NewOperator(results.Builder(), topology.Spec{Kind: "Rekey"})
	regroup.Require(groupOf != nil, "the function is nil")
	candidates := regroup.Transform(results,
		func(ctx *topology.Context, r *topology.Record[K, Windowed[V]], out *topology.Emitter[G, candidate]) error {
			if r.Value.Running {
				ctx.CountFiltered() // it could push out a key, and then fall below it
				return nil
			}
			out.Emit(groupOf(r.Key, r.Value.Value), candidate{Window: r.Value.Window, Value: Ranked[K, V]{r.Key, r.Value.Value}}, &r.Meta)
			return nil
		})

	var tooLate SideOutput[G, candidate]
	spec := topology.Spec{Kind: "TopN", Name: name, Settings: []string{topology.Setting("n", n)}}
	rankings = processAs(candidates, spec, func(k *Keyed[G, Windowed[ranking]]) Handlers[candidate] {
		k.require(compare != nil, "the function is nil")
		k.require(n >= 1 && n <= maxRanks, "n is %d; want 1 to %d", n, maxRanks)
		judge := &ranker[K, V]{n: n, compare: compare, keys: codec.Key[K]()}
		k.require(judge.keys.Err() == nil, "%v", judge.keys.Err())
		open, lateOut := k.NewOrderedMap[endFirst, ranking]("rankings"), k.OpenSide(&tooLate, "late results")
		return Handlers[candidate]{
			AsTheyArrive: true,
			DrainUntil:   func(int64) int64 { return topology.Never },
			OnRecord: func(c candidate) error {
				if c.End <= k.Watermark() {
					lateOut.EmitLate(c, c.Window)
					return nil
				}
				window := endFirst{c.End, c.Start}
				top, found := open.Get(window)
				if !found {
					k.SetTimer(c.End)
				}
				if top, changed := judge.enter(top, c.Value); changed {
					open.Put(window, top)
				}
				return nil
			},
			OnTimer: func(end int64) error {
				for window, top := range open.All() {
					if window.End > end {
						break
					}
					k.EmitAt(window.End-1, Windowed[ranking]{Start: window.Start, End: window.End, Value: top})
					open.Delete(window)
				}
				return nil
			},
		}
	})
	return rankings, tooLate.Stream()
}

// endFirst sorts windows in the order that they close.
type endFirst struct {
	End, Start int64
}

type ranker[K comparable, V any] struct {
	n       int
	compare func(a, b V) int
	keys    codec.KeyCodec[K]
	// Scratch space for two keys.
	key     [2]K
	encoded [2][]byte
}

// enter puts a candidate in its place, instead of any earlier entry for its key.
func (r *ranker[K, V]) enter(top []Ranked[K, V], candidate Ranked[K, V]) (_ []Ranked[K, V], changed bool) {
	top = slices.DeleteFunc(top, func(entry Ranked[K, V]) bool { return entry.Key == candidate.Key })
	place, _ := slices.BinarySearchFunc(top, candidate, r.order)
	if place >= r.n {
		return top, false
	}
	return slices.Insert(top[:min(len(top), r.n-1)], place, candidate), true
}

func (r *ranker[K, V]) order(a, b Ranked[K, V]) int {
	if order := r.compare(b.Value, a.Value); order != 0 {
		return order
	}
	r.key = [2]K{a.Key, b.Key}
	for i := range r.key {
		r.encoded[i], _ = r.keys.Append(r.encoded[i][:0], &r.key[i]) // checked at build
	}
	return bytes.Compare(r.encoded[0], r.encoded[1])
}
