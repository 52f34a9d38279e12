package processors_test

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-go/millrace/internal/description"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/processors"
	"github.com/millrace-go/millrace/topology"
)

type declaredState struct {
	name string
	ttl  []processors.TTL
}

func describeState(t *testing.T, states []declaredState) *description.Description {
	t.Helper()
	built, err := topology.Build("test", func(b *topology.Builder) {
		processors.Process(readTimedInts(b, 0), "op", func(k *textKeyed) intHandlers {
			for _, state := range states {
				k.NewValue[int64](state.name, state.ttl...)
			}
			return intHandlers{OnRecord: func(int64) error { return nil }}
		}).To(textOut)
	})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := built.Graph().Plan(graph.Naming{})
	if err != nil {
		t.Fatal(err)
	}
	described, err := description.Of(plan)
	if err != nil {
		t.Fatal(err)
	}
	return described
}

func TestUpgradeMayChangeATTLsSpanButNotItsPresenceOrClock(t *testing.T) {
	plain := declaredState{name: "a"}
	hour := declaredState{"a", []processors.TTL{processors.EventTimeTTL(time.Hour)}}
	minute := declaredState{"a", []processors.TTL{processors.EventTimeTTL(time.Minute)}}
	wall := declaredState{"a", []processors.TTL{processors.WallClockTTL(time.Hour)}}
	other := declaredState{"b", hour.ttl}
	for name, upgrade := range map[string]struct {
		from, to []declaredState
		refused  bool
	}{
		"added":         {[]declaredState{plain}, []declaredState{hour}, true},
		"removed":       {[]declaredState{hour}, []declaredState{plain}, true},
		"another clock": {[]declaredState{hour}, []declaredState{wall}, true},
		"another span":  {[]declaredState{hour}, []declaredState{minute}, false},
		"another order": {[]declaredState{hour, other}, []declaredState{other, hour}, false},
	} {
		err := describeState(t, upgrade.to).Succeed(describeState(t, upgrade.from), nil)
		if refused := err != nil; refused != upgrade.refused || refused && !strings.Contains(err.Error(), "a.ttl") {
			t.Errorf("%s: the error is %v; want one that names the state: %v", name, err, upgrade.refused)
		}
	}
}
