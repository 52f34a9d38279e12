// Package description says what a service's stored state means, and whether a topology may
// carry on from it. The description is JSON, in a compacted topic of its own.
package description

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// Format is the version of the description, and of the formats that it vouches for.
const Format = 1

// A Description is what stored state means. The zero value is that of a service that has none yet.
type Description struct {
	Format int `json:"format"`
	// Pins are the user's settings that shape state.
	Pins map[string]string `json:"pins,omitempty"`
	// Operators are the stateful ones, and Repartitions the shuffles, by name.
	Operators    map[string]Operator `json:"operators,omitempty"`
	Repartitions map[string]Operator `json:"repartitions,omitempty"`
	// Inputs maps declared names to topics.
	Inputs map[string]string `json:"inputs,omitempty"`
	// Codecs are by declared name.
	Codecs map[string]string `json:"codecs,omitempty"`
	// Topics are those that positions and state refer to, and any that they once did.
	Topics map[string]Topic `json:"topics,omitempty"`
}

// An Operator is one owner of an internal topic.
type Operator struct {
	Kind      string                 `json:"kind"`
	Settings  []string               `json:"settings,omitempty"`
	Tables    map[string]codec.Shape `json:"tables,omitempty"`
	Removable bool                   `json:"removable,omitempty"`
	Discarded bool                   `json:"discarded,omitempty"`
	// DiscardedTables are still in the changelog, so their names cannot be used again.
	DiscardedTables []string `json:"discarded_tables,omitempty"`
}

// A Topic is one topic on the cluster.
type Topic struct {
	// ID is empty for a topic that no position refers to, as after a reset.
	ID       string `json:"id,omitempty"`
	Internal bool   `json:"internal,omitempty"`
	// Purged says that the service deletes the records that it is done with.
	Purged bool `json:"purged,omitempty"`
	// Starts is where a topic that is read back ended at the last reset, when its id was StartsID.
	// What lies below belongs to the forgotten state.
	Starts   []int64 `json:"starts,omitempty"`
	StartsID string  `json:"starts_id,omitempty"`
}

// Start returns the offset below which a partition is not to be read.
func (t Topic) Start(partition int32) int64 {
	if t.StartsID == t.ID && int(partition) < len(t.Starts) {
		return t.Starts[partition]
	}
	return 0
}

// Of describes a plan, but not yet its topics. It opens a task of each stage to see its tables.
func Of(plan *graph.Plan) (*Description, error) {
	d := &Description{
		Format: Format, Pins: maps.Clone(plan.Pins), Operators: map[string]Operator{}, Repartitions: map[string]Operator{},
		Inputs: map[string]string{}, Codecs: map[string]string{}, Topics: map[string]Topic{},
	}
	states, err := task.Survey(plan)
	if err != nil {
		return nil, err
	}
	for _, state := range states {
		n := state.Node
		d.Operators[n.Name] = Operator{Kind: n.Kind, Settings: n.Settings, Tables: state.Log.Shapes(), Removable: n.Removable}
	}
	for _, n := range plan.Nodes {
		if n.Sends {
			d.Repartitions[n.Name] = Operator{Kind: n.Kind, Tables: map[string]codec.Shape{"rows": n.Rows}}
		}
		for _, topic := range n.Writes {
			d.Codecs[topic.Name] = topic.Codecs
		}
	}
	for _, n := range plan.Nodes {
		if n.Reads != nil && len(plan.Writers(n.Reads.Name)) == 0 {
			d.Inputs[n.Reads.Name], d.Codecs[n.Reads.Name] = plan.Topic(n.Reads.Name), n.Reads.Codecs
		}
	}
	return d, nil
}

const remedy = "undo the change, run under a new --namespace, or reset the service"

// Succeed returns every reason why d cannot carry on from the state that old describes. If there
// is none, d takes over what later topologies must still be checked against.
func (d *Description) Succeed(old *Description, discard []string) error {
	if old.Format > Format {
		return fmt.Errorf("the stored state has format %d, and this build reads format %d; run a newer build", old.Format, Format)
	}
	problems := slices.Concat(
		succeedValues("the setting", d.Pins, old.Pins),
		succeedValues("the topic of input", d.Inputs, old.Inputs),
		succeedValues("the codecs of topic", d.Codecs, old.Codecs),
		succeedOperators(d.Operators, old.Operators, discard),
		succeedOperators(d.Repartitions, old.Repartitions, discard),
	)
	maps.Copy(d.Topics, old.Topics)
	return errors.Join(problems...)
}

func succeedValues(what string, now, old map[string]string) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if value, kept := now[name]; !kept {
			now[name] = old[name]
		} else if value != old[name] {
			problems = append(problems, fmt.Errorf("%s %s was %s when the state was built, and is now %s; %s", what, name, old[name], value, remedy))
		}
	}
	return problems
}

func succeedOperators(now, old map[string]Operator, discard []string) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		was := old[name]
		refuse := func(format string, args ...any) {
			problems = append(problems, fmt.Errorf("%s %q %s", was.Kind, name, fmt.Sprintf(format, args...)))
		}
		is, kept := now[name]
		switch {
		case !kept:
			was.Discarded = was.Discarded || !was.Removable && slices.Contains(discard, name)
			if now[name] = was; !was.Discarded && !was.Removable {
				refuse("is gone from the topology, and what it holds would be lost; keep its name, or pass --discard %s", name)
			}
		case was.Discarded:
			refuse("was discarded, so its topic is stale; give it a new name, or reset the service")
		case is.Kind != was.Kind:
			refuse("is now a %s; %s", is.Kind, remedy)
		case !slices.Equal(is.Settings, was.Settings):
			refuse("built its state with %s, and now has %s; %s", settingsText(was.Settings), settingsText(is.Settings), remedy)
		default:
			is.DiscardedTables = slices.Clone(was.DiscardedTables)
			for _, problem := range is.succeedTables(was, name, discard) {
				refuse("%s", problem)
			}
			now[name] = is
		}
	}
	return problems
}

func (o *Operator) succeedTables(was Operator, name string, discard []string) (problems []string) {
	for _, table := range was.DiscardedTables {
		if _, back := o.Tables[table]; back {
			problems = append(problems, fmt.Sprintf("had its state %q discarded, so that is stale; give it a new name, or reset the service", table))
		}
	}
	for _, table := range slices.Sorted(maps.Keys(was.Tables)) {
		shape, kept := o.Tables[table]
		switch err := shape.Reads(was.Tables[table]); {
		case !kept && slices.Contains(discard, name+"/"+table):
			o.DiscardedTables = append(o.DiscardedTables, table)
		case !kept:
			problems = append(problems, fmt.Sprintf("no longer has its state %q, and what that holds would be lost; undo the change, or pass --discard %s/%s", table, name, table))
		case err != nil:
			problems = append(problems, fmt.Sprintf("cannot read its stored %q: %v; %s", table, err, remedy))
		case shape != nil:
			// A field that is gone is still in old values, so its name keeps its kind.
			o.Tables[table] = maps.Collect(maps.All(was.Tables[table]))
			maps.Copy(o.Tables[table], shape)
		}
	}
	return problems
}

func settingsText(settings []string) string {
	return cmp.Or(strings.Join(settings, " "), "no settings")
}
