package graph

import (
	"fmt"
	"regexp"
	"slices"
)

var validName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

const nameRule = "use only letters, digits, '.', '_' and '-'"

// Mistake formats an error in a node's declaration.
func (n *Node) Mistake(format string, args ...any) error {
	if n.Name == "" {
		return fmt.Errorf("%s: %s: %s", n.Site, n.Kind, fmt.Sprintf(format, args...))
	}
	return fmt.Errorf("%s: %s %q: %s", n.Site, n.Kind, n.Name, fmt.Sprintf(format, args...))
}

// New orders and checks the declared nodes, and returns every mistake in them.
func New(name string, declared []*Node) (*Graph, []error) {
	g := &Graph{Name: name, Nodes: sortUpstreamFirst(withoutUnusedShuffles(declared))}
	g.traceTime()

	var mistakes []error
	if !validName.MatchString(name) {
		mistakes = append(mistakes, fmt.Errorf("the topology's name %q goes into topic names; %s", name, nameRule))
	}
	if len(g.Nodes) == 0 {
		mistakes = append(mistakes, fmt.Errorf("topology %q reads nothing; start with topology.Read", name))
	}
	read := readPorts(g.Nodes)
	owners := map[string]*Node{}
	for _, n := range g.Nodes {
		mistakes = append(mistakes, checkNames(n, owners)...)
		mistakes = append(mistakes, checkTime(n)...)
		for _, port := range n.Outputs {
			if !read[port] {
				mistakes = append(mistakes, n.Mistake("its %s go nowhere; send them to a topic, or call Discard", port.Label))
			}
		}
		if n.Reads != nil && g.feedsItself(n) {
			mistakes = append(mistakes, n.Mistake("the topic is written from what is read from it; a topology cannot loop"))
		}
	}
	return g, mistakes
}

func readPorts(nodes []*Node) map[*Port]bool {
	read := map[*Port]bool{}
	for _, n := range nodes {
		for _, port := range n.Inputs {
			read[port] = true
		}
	}
	return read
}

func withoutUnusedShuffles(nodes []*Node) []*Node {
	read, unused := readPorts(nodes), map[*Node]bool{}
	for _, n := range nodes {
		if n.Sender != nil && n.Outputs[0].Bypassed && !read[n.Outputs[0]] {
			unused[n], unused[n.Sender] = true, true
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return unused[n] })
}

func sortUpstreamFirst(nodes []*Node) []*Node {
	var sorted []*Node
	seen := map[*Node]bool{}
	var visit func(*Node)
	visit = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, up := range n.Upstream() {
			visit(up)
		}
		sorted = append(sorted, n)
	}
	for _, n := range nodes {
		visit(n)
	}
	return sorted
}

func (g *Graph) traceTime() {
	for _, n := range g.Nodes {
		n.Timed = n.AssignsTime || slices.ContainsFunc(n.Upstream(), func(up *Node) bool { return up.Timed })
	}
	for _, n := range slices.Backward(g.Nodes) {
		n.NeedsTime = n.NeedsTime || n.UsesTime
		for _, up := range n.Upstream() {
			up.NeedsTime = up.NeedsTime || n.NeedsTime
		}
	}
}

func checkNames(n *Node, owners map[string]*Node) []error {
	var mistakes []error
	for _, topic := range append([]*Topic{n.Reads}, n.Writes...) {
		if topic != nil && !validName.MatchString(topic.Name) {
			mistakes = append(mistakes, n.Mistake("%q is not a topic name; %s", topic.Name, nameRule))
		}
	}
	if !n.Stateful && !n.Sends && !n.Standalone {
		return mistakes
	}
	owned := "state " + n.Name
	if n.Sends {
		owned = "shuffle " + n.Name
	}
	switch other := owners[owned]; {
	case !validName.MatchString(n.Name):
		mistakes = append(mistakes, n.Mistake("needs a name for its topic; %s", nameRule))
	case other != nil:
		mistakes = append(mistakes, n.Mistake("the name is taken by the %s at %s", other.Kind, other.Site))
	}
	owners[owned] = n
	return mistakes
}

func checkTime(n *Node) []error {
	switch {
	case n.AssignsTime && SourceOf(n) == nil:
		return []error{n.Mistake("must come before any merge, join, repartition or other EventTime: each source partition keeps its own watermark")}
	case n.UsesTime:
		if source := untimedSource(n, map[*Node]bool{}); source != nil {
			return []error{n.Mistake("needs event time; call EventTime on the stream read at %s", source.Site)}
		}
	}
	return nil
}

// SourceOf returns the source that alone feeds n within its stage, or nil.
func SourceOf(n *Node) *Node {
	for len(n.Inputs) == 1 {
		if n = n.Inputs[0].Node; n.AssignsTime {
			return nil
		}
	}
	if n.Reads == nil {
		return nil
	}
	return n
}

func untimedSource(n *Node, seen map[*Node]bool) *Node {
	if n.AssignsTime || seen[n] {
		return nil
	}
	seen[n] = true
	if n.Reads != nil || n.Standalone {
		return n
	}
	for _, up := range n.Upstream() {
		if source := untimedSource(up, seen); source != nil {
			return source
		}
	}
	return nil
}

// Writers returns the sinks that write the topic called name.
func (g *Graph) Writers(name string) []*Node {
	var sinks []*Node
	for _, n := range g.Nodes {
		if slices.ContainsFunc(n.Writes, func(t *Topic) bool { return t.Name == name }) {
			sinks = append(sinks, n)
		}
	}
	return sinks
}

func (g *Graph) feedsItself(source *Node) bool {
	seen := map[*Node]bool{}
	var reaches func(*Node) bool
	reaches = func(n *Node) bool {
		if seen[n] {
			return n == source
		}
		seen[n] = true
		if n.Reads != nil {
			return slices.ContainsFunc(g.Writers(n.Reads.Name), reaches)
		}
		return slices.ContainsFunc(n.Upstream(), reaches)
	}
	return reaches(source)
}
