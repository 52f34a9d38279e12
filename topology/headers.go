package topology

import "slices"

// Header returns the value of the last header called name.
func (m *Meta) Header(name string) (value []byte, found bool) {
	for _, h := range slices.Backward(m.Headers) {
		if h.Key == name {
			return h.Value, true
		}
	}
	return nil, false
}
