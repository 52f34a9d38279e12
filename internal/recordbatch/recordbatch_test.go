package recordbatch

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func show(r *kgo.Record) string {
	return fmt.Sprintf("%s:%d:%d at %d %#v %#v %#v", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers)
}

func readAll(fetched *kmsg.FetchResponseTopicPartition, from int64) (shown []string, end int64, err error) {
	reader, err := NewReader("t", fetched, from)
	for more := err == nil; more; {
		var records []*kgo.Record
		records, err = reader.Next()
		for _, r := range records {
			shown = append(shown, show(r))
		}
		more, end = len(records) > 0, reader.End
	}
	return shown, end, err
}

// A log is a partition as a broker holds it.
type log struct {
	kmsg.FetchResponseTopicPartition
	next int64
}

func (l *log) append(batch Batch, producer int64, attributes int16) {
	batch.header.FirstOffset, batch.header.Attributes = l.next, batch.header.Attributes^attributes
	batch.Sign(producer, 0, 0)
	l.RecordBatches, l.next = append(l.RecordBatches, batch.Data...), l.next+int64(batch.Count)
}

func (l *log) mark(producer int64, outcome kmsg.ControlRecordKeyType) {
	var b Builder
	b.Add(1, AppendBody(nil, (&kmsg.ControlRecordKey{Type: outcome}).AppendTo(nil), make([]byte, 6), nil))
	l.append(b.Finish(nil), producer, control)
}

func TestReadsWhatWasCommittedAsFranzGoDoes(t *testing.T) {
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), rapid.Just([]byte{}), rapid.SliceOfN(rapid.ByteMax(2), 1, 400))
	headers := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) kgo.RecordHeader {
		return kgo.RecordHeader{Key: rapid.String().Draw(t, "name"), Value: nullable.Draw(t, "value")}
	}), 0, 2)
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.GzipCompression(), kgo.ZstdCompression()}
	rapid.Check(t, func(t *rapid.T) {
		compressor, err := kgo.DefaultCompressor(rapid.SampledFrom(codecs).Draw(t, "codec"))
		if err != nil {
			t.Fatal(err)
		}
		var l log
		var committed []*kgo.Record
		undecided := map[int64][]*kgo.Record{}
		decide := func(producer int64, outcome kmsg.ControlRecordKeyType) {
			if records := undecided[producer]; records != nil && outcome == kmsg.ControlRecordKeyTypeAbort {
				l.AbortedTransactions = append(l.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: producer, FirstOffset: records[0].Offset})
			} else {
				committed = append(committed, records...)
			}
			l.mark(producer, outcome)
			delete(undecided, producer)
		}
		outcomes := rapid.SampledFrom([]kmsg.ControlRecordKeyType{kmsg.ControlRecordKeyTypeAbort, kmsg.ControlRecordKeyTypeCommit})
		for range rapid.IntRange(1, 12).Draw(t, "batches") {
			var b Builder
			var records []*kgo.Record
			key, value, attached := nullable.Draw(t, "key"), nullable.Draw(t, "value"), headers.Draw(t, "headers")
			for i := range rapid.SampledFrom([]int{1, 2, recordsAtOnce, 3*recordsAtOnce + 1}).Draw(t, "records") {
				r := &kgo.Record{Topic: "t", Offset: l.next + int64(i), Timestamp: time.UnixMilli(1e12 - int64(i*i)), Key: key, Value: value}
				if i%2 == 0 && len(attached) > 0 {
					r.Headers = attached
				}
				b.Add(r.Timestamp.UnixMilli(), AppendBody(nil, r.Key, r.Value, r.Headers))
				records = append(records, r)
			}
			producer := rapid.Int64Range(0, 2).Draw(t, "producer")
			if producer == 0 {
				l.append(b.Finish(compressor), -1, transactional)
				committed = append(committed, records...)
				continue
			}
			l.append(b.Finish(compressor), producer, 0)
			if undecided[producer] = append(undecided[producer], records...); rapid.Bool().Draw(t, "ends") {
				decide(producer, outcomes.Draw(t, "outcome"))
			}
		}
		decide(1, outcomes.Draw(t, "outcome"))
		decide(2, outcomes.Draw(t, "outcome"))
		l.RecordBatches = append(l.RecordBatches, l.RecordBatches[:rapid.IntRange(0, headerSize).Draw(t, "cut short")]...)

		from := rapid.Int64Range(0, int64(binary.BigEndian.Uint32(l.RecordBatches[headerSize-4:]))-1).Draw(t, "from")
		slices.SortFunc(committed, func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
		options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: "t"}
		reference, _ := kgo.ProcessFetchPartition(options, &l.FetchResponseTopicPartition, decompressor, nil)
		got, end, err := readAll(&l.FetchResponseTopicPartition, from)
		for name, records := range map[string][]*kgo.Record{"what was committed": committed, "what franz-go reads": reference.Records} {
			var want []string
			for _, r := range records {
				if r.Offset >= from {
					want = append(want, show(r))
				}
			}
			if err != nil || end != l.next || !slices.Equal(got, want) {
				t.Fatalf("read %d records up to %d, with error %v; want %s: %d up to %d", len(got), end, err, name, len(want), l.next)
			}
		}
	})
}

func oneBatch(attributes int16) *log {
	var b Builder
	var l log
	b.Add(5, AppendBody(nil, []byte("k"), []byte("first"), []kgo.RecordHeader{{Key: "h"}}))
	b.Add(9, AppendBody(nil, nil, []byte("second"), nil))
	l.append(b.Finish(nil), 1, attributes)
	return &l
}

func TestBrokersTimeReplacesTheProducers(t *testing.T) {
	reader, err := NewReader("t", &oneBatch(brokerTime).FetchResponseTopicPartition, 0)
	if err != nil {
		t.Fatal(err)
	}
	if records, err := reader.Next(); err != nil || records[0].Timestamp.UnixMilli() != 9 {
		t.Errorf("got %v, %v; want the batch's greatest time on its first record", records, err)
	}
}

func TestAnyDamagedByteIsAnError(t *testing.T) {
	for at := magicAt; at < len(oneBatch(0).RecordBatches); at++ {
		l := oneBatch(0)
		l.RecordBatches[at] ^= 4
		if got, _, err := readAll(&l.FetchResponseTopicPartition, 0); err == nil {
			t.Errorf("with byte %d damaged, read %v", at, got)
		}
	}
}

func TestReadsALogFromBeforeRecordBatches(t *testing.T) {
	old := kmsg.MessageV1{Offset: 7, Magic: 1, Timestamp: 5, Value: []byte("old")}
	data := old.AppendTo(nil)
	old.MessageSize, old.CRC = int32(len(data)-lengthEnd), int32(crc32.ChecksumIEEE(data[magicAt:]))
	got, end, err := readAll(&kmsg.FetchResponseTopicPartition{RecordBatches: old.AppendTo(nil)}, 0)
	if want := show(&kgo.Record{Topic: "t", Offset: 7, Timestamp: time.UnixMilli(5), Value: old.Value}); err != nil || end != 8 || !slices.Equal(got, []string{want}) {
		t.Errorf("got %v up to %d, and %v; want %s", got, end, err, want)
	}
}

func FuzzRecordsAreReadAsFranzGoReadsThemOrRefused(f *testing.F) {
	f.Add(oneBatch(0).RecordBatches[headerSize:], int32(2))
	f.Fuzz(func(t *testing.T, records []byte, count int32) {
		var l log
		l.append((&Builder{records: records, count: count}).Finish(nil), 1, 0)
		got, _, err := readAll(&l.FetchResponseTopicPartition, 0)
		reference, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Topic: "t"}, &l.FetchResponseTopicPartition, decompressor, nil)
		for i, r := range reference.Records {
			if err == nil && !slices.Contains(got, show(r)) {
				t.Fatalf("record %d is %s, and was not among %v", i, show(r), got)
			}
		}
	})
}
