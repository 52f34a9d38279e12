package task

// A spacer keeps one task's objects off the cache lines of the next one's.
//
// Go puts objects of one size side by side, so tasks that are opened in turn would have their scratch
// records and counters on shared lines, which two cores then pass to and fro for every record.
// Scratch space that every record uses should therefore be made when its operator is opened.
type spacer struct {
	// Objects with pointers and without are kept apart, so both kinds are needed.
	pointers [][]*byte
	plain    [][]byte
}

// newSpacer fills two lines in each size of small object.
func newSpacer() (s spacer) {
	const gap, largest, word = 128, 1024, 8
	for size := word; size <= largest; size += max(word, size/16/word*word) {
		for range (gap + size - 1) / size {
			s.pointers, s.plain = append(s.pointers, make([]*byte, size/word)), append(s.plain, make([]byte, size))
		}
	}
	return s
}
