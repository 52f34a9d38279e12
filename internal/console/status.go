package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A statusView is all that the page shows but for queries.
type statusView struct {
	App     string  `json:"app"`
	URL     string  `json:"url"`
	Ready   bool    `json:"ready"`
	Members int     `json:"members"`
	Why     verdict `json:"why"`

	Read          int64     `json:"read"`
	Written       int64     `json:"written"`
	LateCount     int64     `json:"late_count"`
	DeadCount     int64     `json:"dead_count"`
	Commits       int64     `json:"commits"`
	FailedCommits int64     `json:"failed_commits"`
	Lag           int64     `json:"lag"`
	Memory        int       `json:"memory"`
	Disk          int64     `json:"disk"`
	History       []reading `json:"history,omitempty"`

	Nodes       []nodeView   `json:"nodes"`
	Tasks       []taskView   `json:"tasks,omitempty"`
	Late        []sampleView `json:"late,omitempty"`
	DeadLetters []sampleView `json:"dead_letters,omitempty"`
}

type nodeView struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name,omitempty"`
	Site     string   `json:"site"`
	Stage    int      `json:"stage"`
	Settings []string `json:"settings,omitempty"`
	// From has the indexes of the nodes that feed this one, and Shuffle says that they do so
	// through a repartition topic.
	From    []int    `json:"from,omitempty"`
	Shuffle bool     `json:"shuffle,omitempty"`
	Reads   string   `json:"reads,omitempty"`
	Writes  []string `json:"writes,omitempty"`
	Globals []string `json:"globals,omitempty"`

	Stateful bool   `json:"stateful,omitempty"`
	Memory   int    `json:"memory,omitempty"`
	Late     int64  `json:"late,omitempty"`
	Dead     int64  `json:"dead,omitempty"`
	Calls    int64  `json:"calls,omitempty"`
	Trouble  string `json:"trouble,omitempty"`
	// Rates are by the second, oldest first, at the nodes that count their records.
	Rates []float64 `json:"rates,omitempty"`
}

type taskView struct {
	Stage      int              `json:"stage"`
	Partition  int32            `json:"partition"`
	State      driver.TaskState `json:"state"`
	Inputs     []inputView      `json:"inputs,omitempty"`
	Restored   int64            `json:"restored"`
	RestoreLag int64            `json:"restore_lag"`
	Memory     int              `json:"memory"`
}

type inputView struct {
	Partition string `json:"partition"`
	Offset    int64  `json:"offset"`
	Lag       int64  `json:"lag"`
}

type sampleView struct {
	At      time.Time         `json:"at"`
	Topic   string            `json:"topic"`
	Key     string            `json:"key"`
	Value   string            `json:"value"`
	Headers map[string]string `json:"headers"`
}

// nodeReadings is the length of a node's small chart.
const nodeReadings = 40

func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request, instance *driver.Driver) error {
	status, plan := instance.Status(), instance.Plan()
	total := status.Total()
	view := statusView{
		App: plan.App, URL: s.URL(), Ready: status.Ready(), Members: status.Members,
		Why:  inquiry{status, plan, instance.IdleTimeout(), time.Now()}.verdict(),
		Read: total[flow.Read], Written: total[flow.Written], LateCount: total[flow.Late], DeadCount: total[flow.DeadLettered],
		Commits: status.Commits, FailedCommits: status.FailedCommits, Lag: status.Lag, Memory: status.MemoryBytes, Disk: status.DiskBytes,
		History: s.history.all(), Late: viewSamples(status.Late), DeadLetters: viewSamples(status.DeadLetters),
	}
	for i, n := range plan.Nodes {
		node := viewNode(plan, status, n)
		if n.Reads != nil || n.Sender != nil || n.Writes != nil || status.Counts[n][flow.Written] > 0 {
			for _, r := range view.History[max(len(view.History)-nodeReadings, 0):] {
				node.Rates = append(node.Rates, r.rates[i])
			}
		}
		view.Nodes = append(view.Nodes, node)
	}
	for _, t := range status.Tasks {
		task := taskView{Stage: t.ID.Stage, Partition: t.ID.Partition, State: t.State, Restored: t.Restored, RestoreLag: t.RestoreLag, Memory: t.MemoryBytes}
		for _, in := range t.Inputs {
			task.Inputs = append(task.Inputs, inputView{in.String(), in.Offset, in.Lag})
		}
		view.Tasks = append(view.Tasks, task)
	}
	return writeJSON(w, view)
}

func viewNode(plan *graph.Plan, status driver.Status, n *graph.Node) nodeView {
	op, counts := status.Operators[n], status.Counts[n]
	view := nodeView{
		Kind: n.Kind, Name: n.Name, Site: n.Site, Stage: plan.StageOf(n).Index, Settings: n.Settings, Shuffle: n.Sender != nil,
		Stateful: n.Stateful, Memory: op.MemoryBytes, Late: counts[flow.Late], Dead: counts[flow.DeadLettered], Calls: status.Calls[n].Finished,
	}
	for _, up := range n.Upstream() {
		view.From = append(view.From, slices.Index(plan.Nodes, up))
	}
	if n.Reads != nil {
		view.Reads = plan.Topic(n.Reads.Name)
	}
	for _, topic := range n.Writes {
		view.Writes = append(view.Writes, plan.Topic(topic.Name))
	}
	for _, global := range n.Globals {
		view.Globals = append(view.Globals, global.Name)
	}
	if op.Trouble != nil {
		view.Trouble = op.Trouble.Error()
	}
	return view
}

func viewSamples(samples []driver.Sample) (views []sampleView) {
	for _, sample := range samples {
		views = append(views, sampleView(sample))
	}
	return views
}
