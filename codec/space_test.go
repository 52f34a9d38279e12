package codec_test

import (
	"testing"

	"github.com/millrace-go/millrace/codec"
)

func TestTrimSpaceDropsOnlyWhatCannotBeSeenAtTheEnds(t *testing.T) {
	for text, want := range map[string]string{
		"": "", " \t\r\n": "", "a b": "a b", "\uFEFFa\u200B": "a", "\u00A0à\u3000": "à", "北\u3000京 ": "北\u3000京", " \xff": "\xff",
	} {
		if got := string(codec.TrimSpace([]byte(text))); got != want {
			t.Errorf("%q gives %q; want %q", text, got, want)
		}
	}
}
