// Package changelog holds an operator's state: tables and buffers that can be
// rebuilt from a compacted Kafka topic.
//
// State is kept encoded. A value read from a table is therefore the reader's own
// copy, a failed record is undone exactly, and the collector has nothing to scan.
// Only the last change to a key before a commit is logged, and a key that came and
// went between two commits is not logged at all.
//
// A change record, format 1:
//
//	key:   uvarint(len(table name)) | table name | key in codec.Key's form
//	value: 0x01 | value in codec.Binary's form, or null for a deleted key
//
// A buffer is a table whose keys are (bucket, part, segment number), in 8, 4 and 4
// bytes, big-endian with the bucket's sign bit flipped. A part's segments, in order,
// spell its rows, each as uvarint(len(row)) | row.
//
// Nothing here is safe for concurrent use: state belongs to one task.
package changelog
