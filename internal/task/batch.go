package task

import "github.com/twmb/franz-go/pkg/kgo"

// A Batch is what one fetch said about one partition.
type Batch struct {
	// Records are committed, and follow those of the batch before. They are empty only if the batch is.
	Records []*kgo.Record
	// More, if set, returns the records that follow, or none at the end. It reuses those before.
	More func() ([]*kgo.Record, error)
	// Bytes is the batch's size in memory, roughly.
	Bytes int
	// Next is the offset after the batch, past any markers and aborted records.
	Next int64
	// End is the high watermark. Undecided records lie below it, so a partition that
	// has some is not caught up.
	End int64
	// Stable is the last stable offset, up to which a fetch can read.
	Stable int64
	// AsOf is when the fetch was sent, in epoch milliseconds.
	AsOf int64
}

// refill replaces Records with those that follow.
func (b *Batch) refill() (err error) {
	if b.Records = nil; b.More != nil {
		b.Records, err = b.More()
	}
	return err
}

// Each uses the batch up, a few records at a time. They are valid during the call only.
func (b *Batch) Each(handle func([]*kgo.Record) error) (err error) {
	for err == nil && len(b.Records) > 0 {
		if err = handle(b.Records); err == nil {
			err = b.refill()
		}
	}
	return err
}

// All uses the batch up, and returns records that the caller may keep.
func (b *Batch) All() (all []*kgo.Record, err error) {
	err = b.Each(func(records []*kgo.Record) error {
		for _, r := range records {
			all = append(all, new(*r))
		}
		return nil
	})
	return all, err
}
