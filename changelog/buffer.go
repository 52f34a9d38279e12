package changelog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"sync"
)

const segmentSize = 128 << 10

// A Buffer holds rows in buckets, such as the records of each open window. A bucket
// only grows, until it is dropped whole. It is logged as immutable segments, so the
// work is linear in the rows however many of them share a key.
//
// A bucket can have numbered parts, which are read apart. Append and Rows use part 0.
type Buffer struct {
	log      *Log
	segments *store
	// tails holds the rows that are not in a segment yet, by bucket and part.
	tails     map[int64]*tails
	tailBytes int
	recent    *tails
}

type tails struct {
	bucket int64
	first  tail
	others map[uint32]*tail
}

type tail struct {
	buffer *Buffer
	data   []byte
}

func (t *tails) all() iter.Seq2[uint32, *tail] {
	return func(yield func(uint32, *tail) bool) {
		if t == nil || !yield(0, &t.first) {
			return
		}
		for part, other := range t.others {
			if !yield(part, other) {
				return
			}
		}
	}
}

// NewBuffer opens the buffer called name.
func NewBuffer(log *Log, name string) *Buffer {
	b := &Buffer{log: log, segments: log.open(name, true, nil), tails: map[int64]*tails{}}
	log.buffers = append(log.buffers, b)
	return b
}

// Append copies row, of any size, to the end of a bucket.
func (b *Buffer) Append(bucket int64, row []byte) { b.AppendToPart(bucket, 0, row) }

// AppendToPart copies row to the end of one part of a bucket.
func (b *Buffer) AppendToPart(bucket int64, part uint32, row []byte) {
	t := b.tail(bucket, part)
	before := len(t.data)
	b.log.journal.Record(t, uint64(before))
	if before+len(row) >= cap(t.data) {
		t.data = slices.Grow(t.data, before) // append would grow a large one by only a quarter
	}
	t.data = append(binary.AppendUvarint(t.data, uint64(len(row))), row...)
	b.tailBytes += len(t.data) - before
}

func (b *Buffer) tail(bucket int64, part uint32) *tail {
	if b.recent == nil || b.recent.bucket != bucket {
		if b.recent = b.tails[bucket]; b.recent == nil {
			b.recent = &tails{bucket: bucket, first: tail{buffer: b}}
			if spare, found := spareTails.Get().(*[]byte); found {
				b.recent.first.data = *spare
			}
			b.tails[bucket] = b.recent
		}
	}
	if part == 0 {
		return &b.recent.first
	}
	if b.recent.others == nil {
		b.recent.others = map[uint32]*tail{}
	}
	if b.recent.others[part] == nil {
		b.recent.others[part] = &tail{buffer: b}
	}
	return b.recent.others[part]
}

// Undo takes back one Append.
func (t *tail) Undo(length uint64) {
	t.buffer.tailBytes -= len(t.data) - int(length)
	t.data = t.data[:length]
}

// Rows yields a bucket's rows in the order they were appended. They must not be
// changed, and are valid until the bucket is dropped.
func (b *Buffer) Rows(bucket int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		reader := b.Read(bucket, 0)
		for row, ok := reader.Next(); ok; row, ok = reader.Next() {
			if !yield(row) {
				return
			}
		}
	}
}

// A RowReader reads one part of a bucket, holding a segment at a time. It may be kept across
// commits, and sees the rows that are appended meanwhile.
type RowReader struct {
	buffer  *Buffer
	bucket  int64
	part    uint32
	segment uint32
	// taken is how far the reader is past its last whole segment. It may be in the tail, which a
	// commit turns into segments.
	taken  int
	unread []byte
}

// Read returns a reader at the start of one part of a bucket.
func (b *Buffer) Read(bucket int64, part uint32) RowReader {
	return RowReader{buffer: b, bucket: bucket, part: part}
}

// Next returns the next row, on the terms of [Buffer.Rows].
func (r *RowReader) Next() (row []byte, ok bool) {
	for {
		length, n := binary.Uvarint(r.unread)
		if n > 0 && length <= uint64(len(r.unread)-n) {
			end := n + int(length)
			row, r.unread = r.unread[n:end:end], r.unread[end:]
			return row, true
		}
		switch piece := r.nextPiece(); {
		case len(piece) == 0 && len(r.unread) > 0:
			r.buffer.log.fail(fmt.Errorf("a buffer ends in the middle of a row: %w", ErrUnreadable))
			return nil, false
		case len(piece) == 0:
			return nil, false
		case len(r.unread) == 0:
			r.unread = slices.Clip(piece)
		default: // a row straddles segments
			r.unread = append(r.unread, piece...)
		}
	}
}

func (r *RowReader) nextPiece() (piece []byte) {
	for len(piece) == 0 {
		segment, found := r.buffer.segments.peek(segmentKey(r.bucket, r.part, r.segment))
		if !found {
			break
		}
		skipped := min(r.taken, len(segment))
		piece, r.taken, r.segment = segment[skipped:], r.taken-skipped, r.segment+1
	}
	if t := r.buffer.tails[r.bucket]; len(piece) == 0 && t != nil {
		data := t.first.data
		if r.part != 0 {
			if data = nil; t.others[r.part] != nil {
				data = t.others[r.part].data
			}
		}
		piece, r.taken = data[min(r.taken, len(data)):], max(r.taken, len(data))
	}
	return piece
}

// Buckets returns the buckets that hold a row, in ascending order.
func (b *Buffer) Buckets() []int64 {
	var buckets []int64
	for bucket, tails := range b.tails {
		for _, t := range tails.all() {
			if len(t.data) > 0 {
				buckets = append(buckets, bucket)
			}
		}
	}
	for key, found := b.segments.seek(nil); found && len(key) == segmentKeySize; {
		bucket := int64(binary.BigEndian.Uint64(key) ^ 1<<63)
		buckets = append(buckets, bucket)
		key, found = b.segments.seek(segmentKey(bucket, math.MaxUint32, math.MaxUint32))
	}
	slices.Sort(buckets)
	return slices.Compact(buckets)
}

// LastPart returns the greatest part of a bucket that holds a row, or 0.
func (b *Buffer) LastPart(bucket int64) (last uint32) {
	last, _, _ = b.lastSegment(bucket, math.MaxUint32)
	for part, t := range b.tails[bucket].all() {
		if len(t.data) > 0 {
			last = max(last, part)
		}
	}
	return last
}

// lastSegment finds a bucket's last segment in the parts up to maxPart.
func (b *Buffer) lastSegment(bucket int64, maxPart uint32) (part, n uint32, found bool) {
	limit := segmentKey(bucket, maxPart, math.MaxUint32)
	key, found := b.segments.seekBelow(limit)
	if !found || len(key) != segmentKeySize || !bytes.HasPrefix(key, limit[:8]) {
		return 0, 0, false
	}
	return binary.BigEndian.Uint32(key[8:]), binary.BigEndian.Uint32(key[12:]), true
}

// spareTails has the memory of dropped buckets.
var spareTails sync.Pool

// Drop forgets a bucket. It cannot be undone, so it belongs outside the handling of
// a record.
func (b *Buffer) Drop(bucket int64) {
	for part, last, found := b.lastSegment(bucket, math.MaxUint32); found; part, last, found = b.lastSegment(bucket, part-1) {
		for n := range last + 1 {
			b.segments.write(flagDeleted, segmentKey(bucket, part, n), nil)
		}
		if part == 0 {
			break
		}
	}
	for part, t := range b.tails[bucket].all() {
		b.tailBytes -= len(t.data)
		// A bucket that used little of its memory would hand that on to many like it.
		if part == 0 && len(t.data) > cap(t.data)/8 {
			spareTails.Put(new(t.data[:0]))
		}
	}
	delete(b.tails, bucket)
	b.recent = nil
}

func (b *Buffer) sealAll() {
	for _, bucket := range slices.Sorted(maps.Keys(b.tails)) {
		for part, t := range b.tails[bucket].all() {
			var n uint32
			if lastPart, last, found := b.lastSegment(bucket, part); found && lastPart == part {
				n = last + 1
			}
			for segment := range slices.Chunk(t.data, segmentSize) {
				b.segments.put(segmentKey(bucket, part, n), segment)
				n++
			}
		}
	}
	clear(b.tails)
	b.tailBytes, b.recent = 0, nil
}

const segmentKeySize = 16

func segmentKey(bucket int64, part, n uint32) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, segmentKeySize), uint64(bucket)^1<<63)
	return binary.BigEndian.AppendUint64(key, uint64(part)<<32|uint64(n))
}
