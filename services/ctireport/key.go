package main

import "strings"

// A key is fields joined by "|". A "|" or "\" in a field comes after a "\", so that different
// fields never give the same key.

func appendKeyField(key, field []byte) []byte {
	for _, c := range field {
		if c == '|' || c == '\\' {
			key = append(key, '\\')
		}
		key = append(key, c)
	}
	return key
}

var unescapeKey = strings.NewReplacer(`\\`, `\`, `\|`, `|`)

// splitKey returns the fields of a subject, or of a pair.
func splitKey(key string) (fields [subjectFields]string) {
	n, start, escaped := 0, 0, false
	for i := 0; i <= len(key); i++ {
		switch {
		case i == len(key) || key[i] == '|':
			if fields[n] = key[start:i]; escaped {
				fields[n] = unescapeKey.Replace(fields[n])
			}
			n, start, escaped = n+1, i+1, false
		case key[i] == '\\':
			i, escaped = i+1, true
		}
	}
	return fields
}
