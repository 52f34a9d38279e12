package topologytest

import (
	"encoding/binary"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/changelog"
)

// State returns the committed entries of one table of a named operator, from all of its
// tasks. A keyed processor's value state is a table under its own name, and so is its map
// state, with changelog.GroupKey for a key. With a TTL the name ends in ".ttl", and V is a
// struct whose field Value holds the value.
func (c *Cluster) State[K comparable, V any](operator, table string) map[K]V {
	c.t.Helper()
	check := func(err error) {
		if err != nil {
			c.t.Fatalf("read the state of %q: %v", operator, err)
		}
	}
	log := changelog.NewLog(new(changelog.Journal), check)
	entries := changelog.NewOrderedTable[K, V](log, table)
	state := map[K]V{}
	for _, partition := range c.changelogOf(operator) {
		for _, r := range partition {
			check(log.Restore(r.Key, r.Value))
		}
		maps.Insert(state, entries.All())
	}
	return state
}

// StateSizes counts the committed entries of a named operator by table, over all of its
// tasks. Empty tables are left out, and a buffer counts its segments.
func (c *Cluster) StateSizes(operator string) map[string]int {
	c.t.Helper()
	sizes := map[string]int{}
	for _, partition := range c.changelogOf(operator) {
		live := map[string]bool{}
		for _, r := range partition {
			live[string(r.Key)] = r.Value != nil
		}
		for key, isLive := range live {
			if length, n := binary.Uvarint([]byte(key)); isLive {
				sizes[key[n:n+int(length)]]++
			}
		}
	}
	return sizes
}

func (c *Cluster) changelogOf(operator string) [][]*kgo.Record {
	c.t.Helper()
	var stateful []string
	for _, node := range c.env.Plan.Nodes {
		if node.Stateful && node.Name == operator {
			return c.logs[c.env.Plan.Changelog(node)]
		}
		if node.Stateful {
			stateful = append(stateful, node.Name)
		}
	}
	c.t.Fatalf("no operator named %q keeps state; those that do are %q", operator, stateful)
	return nil
}
