package processors

import (
	"slices"

	"github.com/millrace-go/millrace/topology"
)

// transform declares a stateless operator with one input and one output.
func transform[K, V, K2, V2 any](
	stream topology.Stream[K, V], spec topology.Spec, hasFunction bool,
	handle func(*topology.Record[K, V], *topology.Emitter[K2, V2], *topology.Context) error,
) topology.Stream[K2, V2] {
	o := topology.NewOperator(stream.Builder(), spec)
	o.Require(hasFunction, "the function is nil")
	in, out := topology.AddInput(o, stream), topology.AddOutput[K2, V2](o, "results")
	o.OnOpen(func(ctx *topology.Context) {
		emitter := out.Open(ctx)
		in.Open(ctx, func(r *topology.Record[K, V]) error { return handle(r, emitter, ctx) })
	})
	return out.Stream()
}

// Map replaces each value and keeps its key. It keeps no state and does not repartition.
func Map[K, V, W any](stream topology.Stream[K, V], convert func(K, V) W) topology.Stream[K, W] {
	return transform(stream, topology.Spec{Kind: "Map", KeepsKeys: true}, convert != nil,
		func(r *topology.Record[K, V], out *topology.Emitter[K, W], _ *topology.Context) error {
			out.Emit(r.Key, convert(r.Key, r.Value), &r.Meta)
			return nil
		})
}

// TryMap is [Map] for a function that can fail. An error makes the record a dead letter.
func TryMap[K, V, W any](stream topology.Stream[K, V], convert func(K, V) (W, error)) topology.Stream[K, W] {
	return mapRecords(stream, "TryMap", convert != nil, func(r topology.Record[K, V]) (W, error) { return convert(r.Key, r.Value) })
}

// MapRecord is [TryMap] for a function that needs the record's time, origin or headers.
func MapRecord[K, V, W any](stream topology.Stream[K, V], convert func(topology.Record[K, V]) (W, error)) topology.Stream[K, W] {
	return mapRecords(stream, "MapRecord", convert != nil, convert)
}

func mapRecords[K, V, W any](stream topology.Stream[K, V], kind string, hasFunction bool, convert func(topology.Record[K, V]) (W, error)) topology.Stream[K, W] {
	return transform(stream, topology.Spec{Kind: kind, KeepsKeys: true}, hasFunction,
		func(r *topology.Record[K, V], out *topology.Emitter[K, W], _ *topology.Context) error {
			value, err := convert(*r)
			if err == nil {
				out.Emit(r.Key, value, &r.Meta)
			}
			return err
		})
}

// Branch sends each record one of two ways: to matching if test is true, and else to others,
// which can be branched again. It keeps no state and does not repartition.
func Branch[K, V any](stream topology.Stream[K, V], test func(K, V) bool) (matching, others topology.Stream[K, V]) {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "Branch", KeepsKeys: true})
	o.Require(test != nil, "the function is nil")
	in := topology.AddInput(o, stream)
	yes, no := topology.AddOutput[K, V](o, "matching records"), topology.AddOutput[K, V](o, "other records")
	o.OnOpen(func(ctx *topology.Context) {
		toMatching, toOthers := yes.Open(ctx), no.Open(ctx)
		in.Open(ctx, func(r *topology.Record[K, V]) error {
			if test(r.Key, r.Value) {
				toMatching.Forward(r)
			} else {
				toOthers.Forward(r)
			}
			return nil
		})
	})
	return yes.Stream(), no.Stream()
}

// FlatMap replaces each value with any number of values, which keep its key. An error
// makes the record a dead letter, and takes back what was emitted for it. It keeps no
// state and does not repartition.
func FlatMap[K, V, W any](stream topology.Stream[K, V], expand func(key K, value V, emit func(W)) error) topology.Stream[K, W] {
	o := topology.NewOperator(stream.Builder(), topology.Spec{Kind: "FlatMap", KeepsKeys: true})
	o.Require(expand != nil, "the function is nil")
	in, out := topology.AddInput(o, stream), topology.AddOutput[K, W](o, "results")
	o.OnOpen(func(ctx *topology.Context) {
		emitter := out.Open(ctx)
		var current *topology.Record[K, V]
		var emitted bool
		emit := func(value W) {
			emitted = true
			emitter.Emit(current.Key, value, &current.Meta)
		}
		in.Open(ctx, func(r *topology.Record[K, V]) error {
			current, emitted = r, false
			err := expand(r.Key, r.Value, emit)
			if !emitted {
				ctx.CountFiltered()
			}
			return err
		})
	})
	return out.Stream()
}

// Rekey gives each record a new key, but leaves it in its task, which is all that a
// sink needs. It keeps no state; a stateful operator that follows will repartition.
func Rekey[K, V, K2 any](stream topology.Stream[K, V], keyOf func(V) K2) topology.Stream[K2, V] {
	return transform(stream, topology.Spec{Kind: "Rekey"}, keyOf != nil,
		func(r *topology.Record[K, V], out *topology.Emitter[K2, V], _ *topology.Context) error {
			out.Emit(keyOf(r.Value), r.Value, &r.Meta)
			return nil
		})
}

// KeyBy gives each record a new key and repartitions by it, under name. Every operator
// that reads the result shares this one shuffle.
func KeyBy[K, V any, K2 comparable](stream topology.Stream[K, V], name string, keyOf func(V) K2) topology.Stream[K2, V] {
	return Rekey(stream, keyOf).Repartition(name)
}

// SetHeader gives each record the header called name, in place of any that it had. It keeps
// no state and does not repartition.
func SetHeader[K, V any](stream topology.Stream[K, V], name string, valueOf func(K, V) string) topology.Stream[K, V] {
	return transform(stream, topology.Spec{Kind: "SetHeader", KeepsKeys: true}, valueOf != nil,
		func(r *topology.Record[K, V], out *topology.Emitter[K, V], _ *topology.Context) error {
			meta := r.Meta
			meta.Headers = withHeader(meta.Headers, name, []byte(valueOf(r.Key, r.Value)))
			out.Emit(r.Key, r.Value, &meta)
			return nil
		})
}

// RemoveHeaders drops the headers with the given names. It keeps no state and does not
// repartition.
func RemoveHeaders[K, V any](stream topology.Stream[K, V], names ...string) topology.Stream[K, V] {
	return transform(stream, topology.Spec{Kind: "RemoveHeaders", KeepsKeys: true}, true,
		func(r *topology.Record[K, V], out *topology.Emitter[K, V], _ *topology.Context) error {
			meta := r.Meta
			meta.Headers = withoutHeaders(meta.Headers, names)
			out.Emit(r.Key, r.Value, &meta)
			return nil
		})
}

func withoutHeaders(headers []topology.Header, names []string) []topology.Header {
	return slices.DeleteFunc(slices.Clone(headers), func(h topology.Header) bool { return slices.Contains(names, h.Key) })
}

func withHeader(headers []topology.Header, name string, value []byte) []topology.Header {
	return append(withoutHeaders(headers, []string{name}), topology.Header{Key: name, Value: value})
}
