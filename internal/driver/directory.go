package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A Table is state that can be queried.
type Table struct {
	Operator, Name string
	changelog.Form
}

// ErrNoTable marks a query of a table that the topology does not have.
var ErrNoTable = errors.New("no such table")

// Tables returns the tables that can be queried, by operator and name.
func (d *Driver) Tables() ([]Table, error) {
	d.listed.Do(func() { d.tables, d.tablesErr = listTables(d.plan) })
	return d.tables, d.tablesErr
}

func listTables(plan *graph.Plan) (tables []Table, err error) {
	states, err := task.Survey(plan)
	for _, state := range states {
		for name, form := range state.Log.Forms() {
			tables = append(tables, Table{state.Node.Name, name, form})
		}
	}
	slices.SortFunc(tables, func(a, b Table) int { return strings.Compare(a.String(), b.String()) })
	return tables, err
}

func (t Table) String() string { return t.Operator + "/" + t.Name }

// Table finds one of Tables.
func (d *Driver) Table(operator, name string) (Table, error) {
	tables, err := d.Tables()
	if err != nil {
		return Table{}, err
	}
	if i := slices.IndexFunc(tables, func(t Table) bool { return t.Operator == operator && t.Name == name }); i >= 0 {
		return tables[i], nil
	}
	return Table{}, fmt.Errorf("%w as %q; the tables are %v", ErrNoTable, operator+"/"+name, tables)
}

// Advertise sets the URL at which the other instances reach this one. It must come before Run.
func (d *Driver) Advertise(url string) { d.url = url }

const urlFile = "url"

// leaveURL notes the instance's URL in its state directory, for as long as it runs.
func (d *Driver) leaveURL(dir string) (remove func()) {
	path := filepath.Join(dir, urlFile)
	_ = os.WriteFile(path, []byte(d.url), 0o600) // the first join reports a directory that is not writable
	return func() { _ = os.Remove(path) }
}

// AdvertisedIn returns the URL of the instance that runs in an application's state directory.
func AdvertisedIn(dir string) (string, error) {
	url, err := os.ReadFile(filepath.Join(dir, urlFile))
	if err != nil || len(url) == 0 {
		return "", fmt.Errorf("no instance that serves HTTP is running in %s; give its --state-dir and --namespace, or its --http", dir)
	}
	return string(url), nil
}

// A directory is the leader's list of who runs each stateful task.
type directory struct {
	// URLs are by member, and Self is the one that holds this copy.
	URLs []string `json:"urls"`
	Self int      `json:"self"`
	// Owners has, for the topic and partition that name a task, its member or -1.
	Owners map[string][]int `json:"owners"`
}

// withDirectory tells every member where the others' state is.
func withDirectory(env *task.Env, offers []offer, assigned []assignment) []assignment {
	shared, holders := directory{Owners: map[string][]int{}}, map[task.Partition]int{}
	for m, a := range assigned {
		shared.URLs = append(shared.URLs, offers[m].URL)
		for _, p := range a.partitions {
			holders[p] = m + 1
		}
	}
	for _, id := range env.IDs() {
		if !slices.ContainsFunc(env.Plan.Stages[id.Stage].Nodes, func(n *graph.Node) bool { return n.Stateful }) {
			continue
		}
		name := partitionsOf(env, id)[0]
		for len(shared.Owners[name.Topic]) <= int(name.Index) {
			shared.Owners[name.Topic] = append(shared.Owners[name.Topic], -1)
		}
		shared.Owners[name.Topic][name.Index] = holders[name] - 1
	}
	for m := range assigned {
		shared.Self, assigned[m].Directory = m, new(directory)
		*assigned[m].Directory = shared
	}
	return assigned
}

// An Owner is the instance that runs a task.
type Owner struct {
	// Assigned is false while the task is between two instances.
	Assigned, Local bool
	// URL is what the instance told the group, and is empty if it serves no HTTP.
	URL string
}

// Owners returns who runs each partition of a stateful operator, as of the last rebalance.
func (d *Driver) Owners(operator string) ([]Owner, error) {
	var env *task.Env
	var listed *directory
	d.monitor.update(func(s *Status) { env, listed = s.env, s.directory })
	if listed == nil {
		return nil, fmt.Errorf("%w: this instance has not joined the group", ErrUnavailable)
	}
	stage := env.Plan.StageOf(statefulNode(env.Plan, operator))
	owners := make([]Owner, env.Tasks(stage))
	for p := range owners {
		members := listed.Owners[partitionsOf(env, task.ID{Stage: stage.Index, Partition: int32(p)})[0].Topic]
		if p < len(members) && members[p] >= 0 && members[p] < len(listed.URLs) {
			owners[p] = Owner{true, members[p] == listed.Self, listed.URLs[members[p]]}
		}
	}
	return owners, nil
}
