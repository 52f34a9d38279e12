package flow

import "encoding/binary"

// A Reader takes fields off the front of Data. Once one is missing, Err is set and
// the rest read as zero, so a decoder checks once, at the end.
type Reader struct {
	Data []byte
	Err  error
}

// More reports whether there is anything left to read.
func (r *Reader) More() bool { return r.Err == nil && len(r.Data) > 0 }

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	value, n := binary.Uvarint(r.Data)
	r.skip(n)
	return value
}

// Varint reads a signed varint.
func (r *Reader) Varint() int64 {
	value, n := binary.Varint(r.Data)
	r.skip(n)
	return value
}

// Bytes reads what AppendBytes wrote. The result points into Data.
func (r *Reader) Bytes() []byte {
	length := r.Uvarint()
	if length > uint64(len(r.Data)) {
		r.skip(0)
		return nil
	}
	field := r.Data[:length:length]
	r.Data = r.Data[length:]
	return field
}

func (r *Reader) skip(n int) {
	if n <= 0 {
		r.Data, r.Err = nil, ErrCorrupt
		return
	}
	r.Data = r.Data[n:]
}

// AppendBytes appends field after its length.
func AppendBytes[T string | []byte](dst []byte, field T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}
