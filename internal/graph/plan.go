package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/internal/flow"
)

// Naming turns declared names into those on the cluster.
type Naming struct {
	// Namespace goes before the application id and every topic name.
	Namespace string
	// Inputs renames input topics, which then take no namespace.
	Inputs map[string]string
}

// A Plan is a graph laid out on a cluster.
type Plan struct {
	*Graph
	naming Naming
	// App is the application id, and so the consumer group.
	App    string
	Stages []*Stage
	// Topics has every topic that the topology touches, once.
	Topics []PlannedTopic
}

// A Stage is a set of nodes that call each other directly. Its task p reads
// partition p of each input that has one.
type Stage struct {
	Index  int
	Nodes  []*Node
	Inputs []Input
}

// An Input is a topic that a stage reads, with the nodes that read it.
type Input struct {
	Topic   string
	Readers []*Node
}

// A Role is what a topic is for.
type Role string

// The roles of topics. Only an input is not created by the service.
const (
	RoleInput       Role = "input"
	RoleOutput      Role = "output"
	RoleLoopback    Role = "output, read back"
	RoleDeadLetters Role = "dead letters"
	RoleRepartition Role = "repartition"
	RoleChangelog   Role = "changelog"
	RolePositions   Role = "positions"
	RoleDescription Role = "description"
	RoleReplay      Role = "replayed dead letters"
	// A placeholder stays empty. Its one partition gives the group something to assign.
	RolePlaceholder Role = "placeholder"
)

// Internal reports whether only the engine reads topics of this role.
func (r Role) Internal() bool {
	return r != RoleInput && r != RoleOutput && r != RoleLoopback && r != RoleDeadLetters
}

// A PlannedTopic is a topic under its name on the cluster.
type PlannedTopic struct {
	Name      string
	Role      Role
	Compacted bool
	// Stage owns a changelog or a replay topic, which needs a partition for each of its tasks.
	Stage *Stage
}

// Single reports whether the topic has one partition, however wide the service is.
func (t PlannedTopic) Single() bool { return t.Role == RoleDescription || t.Role == RolePlaceholder }

const maxTopicName = 249

// Plan cuts the graph into stages and names its topics.
func (g *Graph) Plan(naming Naming) (*Plan, error) {
	p := &Plan{Graph: g, naming: naming, App: naming.Namespace + g.Name}
	inputs := g.InputNames()
	for _, name := range slices.Sorted(maps.Keys(naming.Inputs)) {
		if !slices.Contains(inputs, name) {
			return nil, fmt.Errorf("%s has no input %q to rename; its inputs are %s", g.Name, name, strings.Join(inputs, ", "))
		}
	}
	p.cutStages()
	return p, p.listTopics()
}

// InputNames returns the declared names of the topics that only others write.
func (g *Graph) InputNames() []string {
	var names []string
	for _, n := range g.Nodes {
		if n.Reads != nil && len(g.Writers(n.Reads.Name)) == 0 && !slices.Contains(names, n.Reads.Name) {
			names = append(names, n.Reads.Name)
		}
	}
	for _, global := range g.Globals() {
		if global.Topic != nil && !slices.Contains(names, global.Topic.Name) {
			names = append(names, global.Topic.Name)
		}
	}
	return names
}

// Topic returns the cluster's name for a declared topic.
func (p *Plan) Topic(declared string) string {
	if renamed, ok := p.naming.Inputs[declared]; ok {
		return renamed
	}
	return p.naming.Namespace + declared
}

// Repartition returns the topic of either end of a shuffle.
func (p *Plan) Repartition(n *Node) string { return p.App + "-" + n.Name + "-repartition" }

// Changelog returns the topic of a stateful node.
func (p *Plan) Changelog(n *Node) string { return p.App + "-" + n.Name + "-changelog" }

// Positions returns the topic of offsets and watermarks.
func (p *Plan) Positions() string { return p.App + "-positions" }

// Description returns the topic that says what the stored state means.
func (p *Plan) Description() string { return p.App + "-description" }

// ReplayTopic returns the topic through which an application replays the dead letters of an input.
func ReplayTopic(app, input string) string {
	return app + "-" + strings.TrimPrefix(input, app+".") + "-replay"
}

func (p *Plan) placeholder(n *Node) string { return p.App + "-" + n.Name + "-placeholder" }

// DeadLetters returns the topic of failed records.
func (p *Plan) DeadLetters() string { return p.App + ".dlq" }

// StageOf returns the stage that holds n.
func (p *Plan) StageOf(n *Node) *Stage {
	return p.Stages[slices.IndexFunc(p.Stages, func(s *Stage) bool { return slices.Contains(s.Nodes, n) })]
}

// SourceTopics names the topic behind each origin.
func (p *Plan) SourceTopics() map[flow.SourceID]string {
	topics := map[flow.SourceID]string{}
	for _, n := range p.Nodes {
		if n.Reads != nil {
			topics[flow.SourceIDOf(n.Reads.Name)] = p.Topic(n.Reads.Name)
		}
	}
	return topics
}

func (p *Plan) inputOf(n *Node) (topic string, ok bool) {
	switch {
	case n.Reads != nil:
		return p.Topic(n.Reads.Name), true
	case n.Sender != nil:
		return p.Repartition(n), true
	case n.Standalone:
		return p.placeholder(n), true
	}
	return "", false
}

// cutStages groups the nodes that are linked without a shuffle, or read one topic.
func (p *Plan) cutStages() {
	parent := map[*Node]*Node{}
	root := func(n *Node) *Node {
		for parent[n] != nil {
			n = parent[n]
		}
		return n
	}
	link := func(a, b *Node) {
		if a, b = root(a), root(b); a != b {
			parent[a] = b
		}
	}
	firstReader := map[string]*Node{}
	for _, n := range p.Nodes {
		for _, port := range n.Inputs {
			link(n, port.Node)
		}
		if topic, ok := p.inputOf(n); ok {
			if firstReader[topic] == nil {
				firstReader[topic] = n
			}
			link(n, firstReader[topic])
		}
	}
	stages := map[*Node]*Stage{}
	for _, n := range p.Nodes {
		stage := stages[root(n)]
		if stage == nil {
			stage = &Stage{Index: len(p.Stages)}
			stages[root(n)], p.Stages = stage, append(p.Stages, stage)
		}
		stage.Nodes = append(stage.Nodes, n)
		if topic, ok := p.inputOf(n); ok {
			stage.addReader(topic, n)
		}
	}
}

func (s *Stage) addReader(topic string, n *Node) {
	i := slices.IndexFunc(s.Inputs, func(in Input) bool { return in.Topic == topic })
	if i < 0 {
		i, s.Inputs = len(s.Inputs), append(s.Inputs, Input{Topic: topic})
	}
	s.Inputs[i].Readers = append(s.Inputs[i].Readers, n)
}

func (p *Plan) listTopics() error {
	var all []PlannedTopic
	for _, name := range p.InputNames() {
		all = append(all, PlannedTopic{Name: p.Topic(name), Role: RoleInput})
	}
	readBack := map[string]bool{}
	for _, n := range p.Nodes {
		if n.Reads != nil {
			readBack[n.Reads.Name] = true
		}
	}
	for _, n := range p.Nodes {
		for _, topic := range n.Writes {
			role := RoleOutput
			if readBack[topic.Name] {
				role = RoleLoopback
			}
			all = append(all, PlannedTopic{Name: p.Topic(topic.Name), Role: role, Compacted: topic.Compacted})
		}
	}
	all = append(all, PlannedTopic{Name: p.DeadLetters(), Role: RoleDeadLetters})
	for _, n := range p.Nodes {
		if n.Sends {
			all = append(all, PlannedTopic{Name: p.Repartition(n), Role: RoleRepartition})
		}
		if n.Reads != nil {
			all = append(all, PlannedTopic{Name: ReplayTopic(p.App, p.Topic(n.Reads.Name)), Role: RoleReplay, Stage: p.StageOf(n)})
		}
		if n.Standalone {
			all = append(all, PlannedTopic{Name: p.placeholder(n), Role: RolePlaceholder})
		}
		if n.Stateful {
			all = append(all, PlannedTopic{Name: p.Changelog(n), Role: RoleChangelog, Compacted: true, Stage: p.StageOf(n)})
		}
	}
	all = append(all, PlannedTopic{Name: p.Positions(), Role: RolePositions, Compacted: true})
	all = append(all, PlannedTopic{Name: p.Description(), Role: RoleDescription, Compacted: true})

	roles := map[string]Role{}
	for _, topic := range all {
		switch role, listed := roles[topic.Name]; {
		case !validName.MatchString(topic.Name) || len(topic.Name) > maxTopicName:
			return fmt.Errorf("%q is not a topic name; %s, and at most %d of them", topic.Name, nameRule, maxTopicName)
		case !listed:
			roles[topic.Name], p.Topics = topic.Role, append(p.Topics, topic)
		case role != topic.Role:
			return fmt.Errorf("topic %q would serve both as %s and as %s; rename one", topic.Name, role, topic.Role)
		}
	}
	return nil
}
