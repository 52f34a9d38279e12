// Package graph is a topology without its types: the nodes that package topology
// declares, and the plan that cuts them into stages and names their topics.
package graph

import (
	"slices"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/internal/flow"
)

// A Graph is a valid topology. Its nodes come after those that feed them.
type Graph struct {
	Name  string
	Nodes []*Node
	// Pins are settings of the user's that must not change while there is state.
	Pins map[string]string
}

// A Global is a table that every instance holds whole. It is loaded from Topic, if that
// is set.
type Global struct {
	Name  string
	Topic *Topic
	Open  func(*flow.Global)
}

// Globals returns the global tables that some node uses.
func (g *Graph) Globals() []*Global {
	var globals []*Global
	for _, n := range g.Nodes {
		for _, global := range n.Globals {
			if !slices.Contains(globals, global) {
				globals = append(globals, global)
			}
		}
	}
	return globals
}

// A Node is one operator.
type Node struct {
	Kind string
	// Name is the user's, and is required of a node that owns state or a topic.
	Name string
	// Site is the file and line that declared the node.
	Site string
	// Settings are those that shape the node's state or results, as "size=5s".
	Settings []string

	Inputs  []*Port
	Outputs []*Port
	Open    func(*flow.Operator)

	Globals []*Global
	// Rows is the stored form of a shuffle's rows.
	Rows codec.Shape

	Stateful bool
	// Removable says that a later topology may leave the node out without losing anything.
	Removable bool
	// Standalone marks a source that reads no topic. It runs in one task.
	Standalone bool
	// UsesTime marks a node that needs event time, and AssignsTime one that sets it.
	UsesTime, AssignsTime bool

	// Reads is the topic of a source, and Writes are those of a sink.
	Reads  *Topic
	Writes []*Topic
	// Sends marks a shuffle's sending end; Sender is set on its receiving end.
	Sends  bool
	Sender *Node

	// Timed says that event time reaches the node, and NeedsTime that it or a node
	// downstream uses it.
	Timed, NeedsTime bool
}

// Label names the node in errors, counts and dead letters.
func (n *Node) Label() string {
	if n.Name != "" {
		return n.Name
	}
	return n.Kind + " at " + n.Site
}

// Upstream returns the nodes that feed n, across a shuffle too.
func (n *Node) Upstream() []*Node {
	if n.Sender != nil {
		return []*Node{n.Sender}
	}
	nodes := make([]*Node, len(n.Inputs))
	for i, port := range n.Inputs {
		nodes[i] = port.Node
	}
	return nodes
}

// A Port is one output of a node.
type Port struct {
	ID    int
	Node  *Node
	Label string
	// Bypassed marks a shuffle's output whose reader took the rows before the shuffle.
	// If it has no other reader, the shuffle is left out.
	Bypassed bool
}

// A Topic is a public topic, as declared.
type Topic struct {
	Name      string
	Codecs    string
	Compacted bool
}
