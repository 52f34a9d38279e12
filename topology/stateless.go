package topology

// stateless declares an operator that is no more than the user's function.
func (b *Builder) stateless(spec Spec, hasFunction bool) *Operator {
	o := NewOperator(b, spec)
	o.Require(hasFunction, "the function is nil")
	return o
}

// Filter passes on the records for which keep is true, and counts the others.
func (s Stream[K, V]) Filter(keep func(K, V) bool) Stream[K, V] {
	o := s.builder.stateless(Spec{Kind: "Filter", KeepsKeys: true}, keep != nil)
	return o.Transform(s, func(ctx *Context, r *Record[K, V], out *Emitter[K, V]) error {
		if keep(r.Key, r.Value) {
			out.Forward(r)
		} else {
			ctx.CountFiltered()
		}
		return nil
	})
}

// Peek shows each record to look, for logs and metrics. After a crash it sees records again.
func (s Stream[K, V]) Peek(look func(K, V)) Stream[K, V] {
	o := s.builder.stateless(Spec{Kind: "Peek", KeepsKeys: true}, look != nil)
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K, V]) error {
		look(r.Key, r.Value)
		out.Forward(r)
		return nil
	})
}

// Map replaces each value and keeps its key.
func (s Stream[K, V]) Map[W any](convert func(K, V) W) Stream[K, W] {
	o := s.builder.stateless(Spec{Kind: "Map", KeepsKeys: true}, convert != nil)
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K, W]) error {
		out.Emit(r.Key, convert(r.Key, r.Value), &r.Meta)
		return nil
	})
}

// TryMap is [Stream.Map] for a function that can fail. An error makes the record a dead letter.
func (s Stream[K, V]) TryMap[W any](convert func(K, V) (W, error)) Stream[K, W] {
	return s.mapRecords("TryMap", convert != nil, func(r Record[K, V]) (W, error) { return convert(r.Key, r.Value) })
}

// MapRecord is [Stream.TryMap] for a function that needs the record's time, origin or headers.
func (s Stream[K, V]) MapRecord[W any](convert func(Record[K, V]) (W, error)) Stream[K, W] {
	return s.mapRecords("MapRecord", convert != nil, convert)
}

func (s Stream[K, V]) mapRecords[W any](kind string, hasFunction bool, convert func(Record[K, V]) (W, error)) Stream[K, W] {
	o := s.builder.stateless(Spec{Kind: kind, KeepsKeys: true}, hasFunction)
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K, W]) error {
		value, err := convert(*r)
		if err == nil {
			out.Emit(r.Key, value, &r.Meta)
		}
		return err
	})
}

// FlatMap replaces each value with any number of values, which keep its key. An error
// makes the record a dead letter, and takes back what was emitted for it.
func (s Stream[K, V]) FlatMap[W any](expand func(key K, value V, emit func(W)) error) Stream[K, W] {
	o := s.builder.stateless(Spec{Kind: "FlatMap", KeepsKeys: true}, expand != nil)
	in, out := o.AddInput(s), o.AddOutput[K, W]("results")
	o.OnOpen(func(ctx *Context) {
		emitter := out.Open(ctx)
		var current *Record[K, V]
		var emitted bool
		emit := func(value W) {
			emitted = true
			emitter.Emit(current.Key, value, &current.Meta)
		}
		in.Open(ctx, func(r *Record[K, V]) error {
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

// Branch sends each record one of two ways: to matching if test is true, and else to others,
// which can be branched again.
func (s Stream[K, V]) Branch(test func(K, V) bool) (matching, others Stream[K, V]) {
	o := s.builder.stateless(Spec{Kind: "Branch", KeepsKeys: true}, test != nil)
	in, yes, no := o.AddInput(s), o.AddOutput[K, V]("matching records"), o.AddOutput[K, V]("other records")
	o.OnOpen(func(ctx *Context) {
		toMatching, toOthers := yes.Open(ctx), no.Open(ctx)
		in.Open(ctx, func(r *Record[K, V]) error {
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

// Rekey gives each record a new key, but leaves it in its task, which is all that a
// sink needs. A stateful operator that follows will repartition.
func (s Stream[K, V]) Rekey[K2 any](keyOf func(V) K2) Stream[K2, V] {
	o := s.builder.stateless(Spec{Kind: "Rekey"}, keyOf != nil)
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K2, V]) error {
		out.Emit(keyOf(r.Value), r.Value, &r.Meta)
		return nil
	})
}

// SetHeader gives each record the header called name, in place of any that it had.
func (s Stream[K, V]) SetHeader(name string, valueOf func(K, V) string) Stream[K, V] {
	o := s.builder.stateless(Spec{Kind: "SetHeader", KeepsKeys: true}, valueOf != nil)
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K, V]) error {
		meta := r.WithHeader(name, []byte(valueOf(r.Key, r.Value)))
		out.Emit(r.Key, r.Value, &meta)
		return nil
	})
}

// RemoveHeaders drops the headers with the given names.
func (s Stream[K, V]) RemoveHeaders(names ...string) Stream[K, V] {
	o := NewOperator(s.builder, Spec{Kind: "RemoveHeaders", KeepsKeys: true})
	return o.Transform(s, func(_ *Context, r *Record[K, V], out *Emitter[K, V]) error {
		meta := r.WithoutHeaders(names...)
		out.Emit(r.Key, r.Value, &meta)
		return nil
	})
}
