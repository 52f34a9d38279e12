package changelog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
)

const segmentSize = 128 << 10

// A Buffer holds rows in buckets, such as the records of each open window. A bucket
// only grows, until it is dropped whole. It is logged as immutable segments, so the
// work is linear in the rows however many of them share a key.
type Buffer struct {
	log      *Log
	segments *store
	// tails holds the rows that are not in a segment yet, by bucket.
	tails     map[int64]*tail
	tailBytes int
	recent    *tail
}

type tail struct {
	buffer *Buffer
	bucket int64
	data   []byte
}

// NewBuffer opens the buffer called name.
func NewBuffer(log *Log, name string) *Buffer {
	b := &Buffer{log: log, segments: log.open(name, true, nil), tails: map[int64]*tail{}}
	log.buffers = append(log.buffers, b)
	return b
}

// Append copies row, of any size, to the end of a bucket.
func (b *Buffer) Append(bucket int64, row []byte) {
	t := b.recent
	if t == nil || t.bucket != bucket {
		if t = b.tails[bucket]; t == nil {
			t = &tail{buffer: b, bucket: bucket}
			b.tails[bucket] = t
		}
		b.recent = t
	}
	before := len(t.data)
	b.log.journal.Record(t, uint64(before))
	t.data = append(binary.AppendUvarint(t.data, uint64(len(row))), row...)
	b.tailBytes += len(t.data) - before
}

// Undo takes back one Append.
func (t *tail) Undo(length uint64) {
	t.buffer.tailBytes -= len(t.data) - int(length)
	t.data = t.data[:length]
}

// Rows yields a bucket's rows in the order they were appended. They must not be
// changed, and stay valid after the bucket is dropped.
func (b *Buffer) Rows(bucket int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var unread []byte // a row may straddle segments
		for piece := range b.pieces(bucket) {
			if len(unread) == 0 {
				unread = piece[:len(piece):len(piece)]
			} else {
				unread = append(unread, piece...)
			}
			for {
				length, n := binary.Uvarint(unread)
				if n <= 0 || length > uint64(len(unread)-n) {
					break
				}
				end := n + int(length)
				if !yield(unread[n:end:end]) {
					return
				}
				unread = unread[end:]
			}
		}
		if len(unread) > 0 {
			b.log.fail(fmt.Errorf("a buffer ends in the middle of a row: %w", ErrUnreadable))
		}
	}
}

func (b *Buffer) pieces(bucket int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for n := uint64(0); ; n++ {
			segment, found := b.segments.peek(segmentKey(bucket, n))
			if !found {
				break
			}
			if !yield(segment) {
				return
			}
		}
		if t := b.tails[bucket]; t != nil {
			yield(t.data)
		}
	}
}

// Buckets returns the buckets that hold a row, in ascending order.
func (b *Buffer) Buckets() []int64 {
	var buckets []int64
	for bucket, t := range b.tails {
		if len(t.data) > 0 {
			buckets = append(buckets, bucket)
		}
	}
	for key, found := b.segments.seek(nil); found && len(key) == 16; {
		bucket := int64(binary.BigEndian.Uint64(key) ^ 1<<63)
		buckets = append(buckets, bucket)
		key, found = b.segments.seek(segmentKey(bucket, math.MaxUint64))
	}
	slices.Sort(buckets)
	return slices.Compact(buckets)
}

// Drop forgets a bucket. It cannot be undone, so it belongs outside the handling of
// a record.
func (b *Buffer) Drop(bucket int64) {
	for n := range b.segmentCount(bucket) {
		b.segments.write(flagDeleted, segmentKey(bucket, n), nil)
	}
	if t := b.tails[bucket]; t != nil {
		b.tailBytes -= len(t.data)
		delete(b.tails, bucket)
		b.recent = nil
	}
}

func (b *Buffer) segmentCount(bucket int64) uint64 {
	limit := segmentKey(bucket, math.MaxUint64)
	last, found := b.segments.seekBelow(limit)
	if !found || len(last) != len(limit) || !bytes.HasPrefix(last, limit[:8]) {
		return 0
	}
	return binary.BigEndian.Uint64(last[8:]) + 1
}

func (b *Buffer) sealAll() {
	for _, bucket := range slices.Sorted(maps.Keys(b.tails)) {
		n := b.segmentCount(bucket)
		for segment := range slices.Chunk(b.tails[bucket].data, segmentSize) {
			b.segments.put(segmentKey(bucket, n), segment)
			n++
		}
	}
	clear(b.tails)
	b.tailBytes, b.recent = 0, nil
}

func segmentKey(bucket int64, n uint64) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(bucket)^1<<63)
	return binary.BigEndian.AppendUint64(key, n)
}
