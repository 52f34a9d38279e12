package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A verdict answers "why is there no output?" for one instance.
type verdict struct {
	Level    level  `json:"level"`
	Sentence string `json:"sentence"`
	// Partition holds event time back, as "topic:index".
	Partition string `json:"partition,omitempty"`
}

type level string

const (
	fine    level = "fine"
	waiting level = "waiting" // which will pass by itself
	trouble level = "trouble"
)

// patience is how long a step may take before it is the likely answer.
const patience = 5 * time.Second

func whyNotReady(s driver.Status) string {
	switch {
	case s.MissingInput != "":
		return fmt.Sprintf("The input topic %s does not exist; create it, or name another with --input.", s.MissingInput)
	case s.At.IsZero():
		return "The instance is connecting to Kafka and preparing its topics."
	case !s.Joined:
		return "The instance is joining its consumer group, and has no tasks until it has."
	case len(s.Loading) > 0:
		return fmt.Sprintf("The global %s %s must catch up before any record meets it.",
			english.PluralWord(len(s.Loading), "table", ""), english.WordSeries(s.Loading, "and"))
	}
	return fmt.Sprintf("State is being restored for %s, with %s to go.", count(int64(s.Restoring), "task"), count(s.RestoreLag, "changelog record"))
}

// An inquiry tries the causes from the most fundamental to the most ordinary.
type inquiry struct {
	driver.Status
	plan        *graph.Plan
	idleTimeout time.Duration
	now         time.Time
}

func (q inquiry) verdict() verdict {
	if q.MissingInput != "" {
		return verdict{Level: trouble, Sentence: whyNotReady(q.Status)}
	}
	if cause := q.outage(); cause != "" {
		return verdict{Level: trouble, Sentence: cause}
	}
	if !q.Ready() {
		return verdict{Level: waiting, Sentence: whyNotReady(q.Status)}
	}
	if q.Running == 0 {
		return verdict{Level: waiting, Sentence: "This instance runs no tasks: the others have them all, or it is still copying their state."}
	}
	total := q.Total()
	if dead := total[flow.DeadLettered]; dead > 0 && dead >= total[flow.Read] && total[flow.Written] == 0 && len(q.DeadLetters) > 0 {
		return verdict{Level: trouble, Sentence: fmt.Sprintf("Every record so far has failed, and gone to %s; the last because: %s", q.plan.DeadLetters(), q.DeadLetters[0].Headers["cause"])}
	}
	if len(q.Holdups) > 0 {
		return q.holdup(slices.MinFunc(q.Holdups, func(a, b task.Holdup) int { return cmp.Compare(a.Watermark, b.Watermark) }))
	}
	return q.ordinary(total)
}

func (q inquiry) outage() string {
	if silence := q.now.Sub(q.At); !q.At.IsZero() && silence > patience {
		return fmt.Sprintf("The tasks have not come round for %v: a function of the topology is blocked, or Kafka is not answering.", silence.Round(time.Second))
	}
	if took := q.now.Sub(q.CommitBegan); !q.CommitBegan.IsZero() && took > patience {
		return fmt.Sprintf("Kafka has not confirmed a commit for %v, and output is visible only once it has.", took.Round(time.Second))
	}
	for _, node := range q.plan.Nodes {
		op := q.Operators[node]
		if op.Trouble != nil {
			return fmt.Sprintf("%s is waiting out a failure: %v", title(node), op.Trouble)
		}
		if took := q.now.Sub(time.UnixMilli(op.WaitingSince)); op.WaitingSince != 0 && took > patience {
			return fmt.Sprintf("%s has had no answer to its call for %v, and its records wait for that.", title(node), took.Round(time.Second))
		}
	}
	for _, t := range q.Tasks {
		for _, in := range t.Inputs {
			if silence := q.now.Sub(time.UnixMilli(in.Observed)); len(q.Loading) == 0 && !in.Shuffle && in.Lag == 0 && silence > 2*patience {
				return fmt.Sprintf("Kafka has not answered a fetch of %v for %v.", in.Partition, silence.Round(time.Second))
			}
		}
	}
	return ""
}

func (q inquiry) holdup(h task.Holdup) verdict {
	subject := fmt.Sprintf("%s has its watermark at %s", title(h.Node), time.UnixMilli(h.Watermark).UTC().Format("2006-01-02 15:04:05 UTC"))
	if h.Watermark == flow.NoTime {
		subject = title(h.Node) + " has no watermark yet"
	}
	in, here := q.input(h.By)
	v := verdict{Level: waiting, Partition: h.By}
	switch {
	case !here:
		v.Sentence = fmt.Sprintf("%s, held back by %s, which another instance reads.", subject, h.By)
	case in.Undecided:
		v.Sentence = fmt.Sprintf("%s, held back by %s, whose newest records are in a transaction that is still open.", subject, h.By)
	case in.Lag > 0:
		v.Sentence = fmt.Sprintf("%s, held back by %s, which has %s left to read.", subject, h.By, count(in.Lag, "record"))
	case h.Watermark == flow.NoTime:
		v.Sentence = fmt.Sprintf("%s: it waits for a first record on %s, or for %v of silence there.", subject, h.By, q.idleTimeout)
	default:
		pending := "window"
		if len(h.Node.Settings) == 0 || strings.HasPrefix(h.Node.Kind, "Process") {
			pending = "window or timer"
		}
		v.Level, v.Sentence = fine, fmt.Sprintf("Results wait for their %s: %s, and moves on when %s brings a later record or has been silent for %v.", pending, subject, h.By, q.idleTimeout)
	}
	return v
}

func (q inquiry) input(partition string) (task.InputStatus, bool) {
	for _, t := range q.Tasks {
		for _, in := range t.Inputs {
			if in.String() == partition {
				return in, true
			}
		}
	}
	return task.InputStatus{}, false
}

func (q inquiry) ordinary(total flow.Counts) verdict {
	var furthest task.InputStatus
	for _, t := range q.Tasks {
		for _, in := range t.Inputs {
			if !in.Shuffle && in.Lag > furthest.Lag {
				furthest = in
			}
		}
	}
	timed := slices.ContainsFunc(q.plan.Nodes, func(n *graph.Node) bool { return n.UsesTime })
	switch dropped := total[flow.Filtered] + total[flow.Skipped]; {
	case furthest.Undecided:
		return verdict{Level: waiting, Sentence: fmt.Sprintf("The newest records of %v are in a transaction that is still open.", furthest.Partition)}
	case furthest.Lag > 0:
		return verdict{Level: fine, Sentence: fmt.Sprintf("Nothing is stuck: there are %s left to read, most of them in %v.", count(q.Lag, "record"), furthest.Partition)}
	case total[flow.Read]+total[flow.Received] == 0:
		var inputs []string
		for _, name := range q.plan.InputNames() {
			inputs = append(inputs, q.plan.Topic(name))
		}
		return verdict{Level: waiting, Sentence: fmt.Sprintf("Nothing has arrived on %s since this instance started.", cmp.Or(english.WordSeries(inputs, "or"), "any input"))}
	case total[flow.Written] == 0 && dropped >= total[flow.Read] && dropped > 0:
		return verdict{Level: waiting, Sentence: fmt.Sprintf("Everything read so far was dropped on purpose: %s filtered, and %s skipped.", count(total[flow.Filtered], "record"), humanize.Comma(total[flow.Skipped]))}
	case timed:
		return verdict{Level: fine, Sentence: "Every input is read to its end and silent, so the windows that are still open close by the wall clock."}
	}
	return verdict{Level: fine, Sentence: "Nothing is held back: every input is read to its end."}
}

func title(n *graph.Node) string {
	if n.Name == "" {
		return n.Label()
	}
	return n.Kind + " “" + n.Name + "”"
}

func count(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
