// Package codec turns typed keys and values into bytes and back.
//
// It has the formats that most programs need. A topic names one for
// its keys and one for its values: [String], [Bytes], [Int64], [Text], [JSON], or
// one made with [New]. [Nullable] adds tombstones to any of them. Shuffled rows
// and stored state use [Binary] and [Key], which need no code. Both are stored
// formats, laid out below.
//
// # Layout of Binary
//
// A value is one byte, version<<4 | wire type, and then its body. The version
// is 1. Varints are those of encoding/binary. Inside a struct, list or map, a
// body of wire type 7 or above comes after its length, a uvarint.
//
//	wire type     body
//	 1 bool       0 or 1
//	 2 byte       the byte
//	 3 uint       uvarint
//	 4 int        zigzag varint
//	 5 float32    4 bytes, little-endian
//	 6 float64    8 bytes, little-endian
//	 7 string     its bytes
//	 8 time       zigzag varints: Unix seconds, nanoseconds, seconds east of UTC
//	 9 marshaled  what AppendBinary or MarshalBinary gives, or a Protobuf message
//	10 struct     for each field that is not zero, a tag and the field's body
//	11 list       the elements' wire type in one byte, then their bodies
//	12 map        key wire type<<4 | element wire type, then keys and elements in turn
//	13 pointer    the target's wire type in one byte, then its body
//
// A nil slice, map or pointer has an empty body. A tag is hash<<4 | wire type in
// three bytes, little-endian. With h the 32-bit FNV-1a of the field's name, hash
// is the low 20 bits of h ^ h>>20. [Check] refuses a struct in which two names
// share a hash; it cannot see removed fields, with each of which a new name has
// one chance in a million of being confused. There is no checksum, and a value
// does not mark its own end: callers frame it.
//
// # Layout of Key
//
//	bool, uint8    one byte
//	other uints    0 to 247: that byte; else 0xF7+n, then n bytes, big-endian
//	ints           -120 to 119: 0x80 plus the number; above: as for uints;
//	               below: 0x08-n, then the low n bytes, big-endian
//	floats         IEEE 754, big-endian, with the sign bit set if it was clear and
//	               all bits flipped if not; -0 is written as 0, and NaN as zero bytes
//	string         its bytes, with 00 as 01 01 and 01 as 01 02; then 00
//	time           Unix seconds as an int, then nanoseconds as a uint
//	array, struct  the elements or fields in order, with nothing between
//
// In integers, n is the least that will do.
package codec
