package graph

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Text describes the plan: each stage's operators, then the topics.
func (p *Plan) Text() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	row("Topology %s. An operator reads the one above it, unless it says otherwise.", p.App)
	for _, stage := range p.Stages {
		row("\nStage %d", stage.Index)
		for _, n := range stage.Nodes {
			row("  %2d\t%s\t%s", p.number(n), n.title(), strings.Join(p.details(n), "; "))
		}
	}
	listTopics := func(heading string, internal bool) {
		row("\n%s", heading)
		for _, topic := range p.Topics {
			if topic.Role.Internal() != internal {
				continue
			}
			if topic.Compacted {
				topic.Role += ", compacted"
			}
			row("  %s\t%s", topic.Name, topic.Role)
		}
	}
	listTopics("Topics", false)
	listTopics("Internal topics", true)
	_ = table.Flush() // a strings.Builder does not fail
	lines := strings.Split(out.String(), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n")
}

// details says where a node's records come from and go to, and how it is set.
func (p *Plan) details(n *Node) (details []string) {
	var from []string
	if topic, ok := p.inputOf(n); ok {
		from = append(from, topic)
	}
	for _, port := range n.Inputs {
		from = append(from, fmt.Sprint(p.number(port.Node))+port.suffix())
	}
	if above := len(n.Inputs) == 1 && from[0] == fmt.Sprint(p.number(n)-1); !above && len(from) > 0 {
		details = append(details, "from "+strings.Join(from, ", "))
	}
	// A shuffle's setting is the layout of its key, which is for the check at start.
	if len(n.Settings) > 0 && !n.Sends {
		details = append(details, strings.Join(n.Settings, " "))
	}
	if topics := strings.Join(p.topicsWrittenBy(n), ", "); n.Kind == "To" {
		details = append(details, topics)
	} else if topics != "" {
		details = append(details, "to "+topics)
	}
	return details
}

// Mermaid describes the plan as a Mermaid flowchart.
func (p *Plan) Mermaid() string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	topicID := func(name string) string {
		return fmt.Sprint("t", slices.IndexFunc(p.Topics, func(t PlannedTopic) bool { return t.Name == name }))
	}
	escape := strings.NewReplacer(`"`, "#quot;", "<", "#lt;", ">", "#gt;", "\n", " ").Replace
	line("flowchart TD")
	for _, topic := range p.Topics {
		line(`  %s[("%s")]`, topicID(topic.Name), topic.Name)
	}
	for _, stage := range p.Stages {
		line(`  subgraph s%d["Stage %d"]`, stage.Index, stage.Index)
		for _, n := range stage.Nodes {
			line(`    n%d["%s"]`, p.number(n), escape(n.title()))
		}
		line("  end")
	}
	for _, n := range p.Nodes {
		if topic, ok := p.inputOf(n); ok {
			line("  %s --> n%d", topicID(topic), p.number(n))
		}
		for _, port := range n.Inputs {
			arrow := "-->"
			if port.suffix() != "" {
				arrow += `|"` + escape(port.Label) + `"|`
			}
			line("  n%d %s n%d", p.number(port.Node), arrow, p.number(n))
		}
		for _, topic := range p.topicsWrittenBy(n) {
			line("  n%d --> %s", p.number(n), topicID(topic))
		}
		if n.Stateful {
			line("  n%d -.- %s", p.number(n), topicID(p.Changelog(n)))
		}
	}
	return out.String()
}

// number counts nodes as they are listed: stage by stage, from 1.
func (p *Plan) number(n *Node) int {
	before := 0
	for _, stage := range p.Stages {
		if i := slices.Index(stage.Nodes, n); i >= 0 {
			return before + i + 1
		}
		before += len(stage.Nodes)
	}
	return 0
}

func (p *Plan) topicsWrittenBy(n *Node) []string {
	var topics []string
	for _, topic := range n.Writes {
		topics = append(topics, p.Topic(topic.Name))
	}
	if n.Sends {
		topics = append(topics, p.Repartition(n))
	}
	return topics
}

func (n *Node) title() string {
	if n.Name == "" || n.Reads != nil || n.Writes != nil {
		return n.Kind
	}
	return n.Kind + " " + n.Name
}

// suffix tells a node's side outputs from its first.
func (port *Port) suffix() string {
	if port == port.Node.Outputs[0] {
		return ""
	}
	return " (" + port.Label + ")"
}
