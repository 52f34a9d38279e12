package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/millrace-go/millrace/internal/driver"
)

type tableView struct {
	Operator string `json:"operator"`
	Table    string `json:"table"`
	ZeroKey  string `json:"zero_key"`
}

func serveTables(w http.ResponseWriter, _ *http.Request, instance *driver.Driver) error {
	tables, err := instance.Tables()
	if err != nil {
		return err
	}
	views := []tableView{}
	for _, t := range tables {
		views = append(views, tableView{t.Operator, t.Name, t.ZeroKeyText()})
	}
	return writeJSON(w, views)
}

type entryView struct {
	Key       json.RawMessage `json:"key"`
	Value     json.RawMessage `json:"value"`
	Partition int32           `json:"partition"`
}

type pageView struct {
	Entries []entryView `json:"entries"`
	// Next is the path and query of the page that follows.
	Next string `json:"next,omitempty"`
}

const defaultLimit = "100"

func (s *Server) serveQuery(w http.ResponseWriter, r *http.Request, instance *driver.Driver) error {
	table, err := instance.Table(r.PathValue("operator"), r.PathValue("table"))
	if err != nil {
		return err
	}
	parameters, keys, err := parseQuery(r.URL.RawQuery, table)
	if err != nil {
		return badRequest{err}
	}
	if parameters.Has("key") {
		return s.serveKey(w, r, table, keys["key"])
	}
	limit, err := strconv.Atoi(cmp.Or(parameters.Get("limit"), defaultLimit))
	if err != nil {
		return badRequest{fmt.Errorf("the limit is %q; want 1 to %d", parameters.Get("limit"), driver.MaxQueryLimit)}
	}
	page, err := s.Range(r.Context(), table, keys["from"], keys["to"], limit)
	if err != nil {
		return err
	}
	view := pageView{Entries: make([]entryView, len(page.Entries))}
	for i, entry := range page.Entries {
		if view.Entries[i], err = viewEntry(table, entry); err != nil {
			return err
		}
	}
	if page.Next != nil {
		next, err := table.KeyText(page.Next)
		if err != nil {
			return err
		}
		parameters.Set("from", next)
		view.Next = r.URL.EscapedPath() + "?" + parameters.Encode()
	}
	return writeJSON(w, view)
}

// parseQuery also returns the parameters that are keys, in stored form.
func parseQuery(text string, table driver.Table) (parameters url.Values, keys map[string][]byte, err error) {
	if parameters, err = url.ParseQuery(text); err != nil {
		return nil, nil, err
	}
	if parameters.Has("key") && len(parameters) > 1 {
		return nil, nil, errors.New("key goes alone; for a range, give from, to and limit")
	}
	keys = map[string][]byte{}
	for name, values := range parameters {
		if !slices.Contains([]string{"key", "from", "to", "limit"}, name) || len(values) > 1 {
			return nil, nil, fmt.Errorf("parameter %q is unknown or repeated; want key, or from, to and limit", name)
		}
		if name == "limit" {
			continue
		}
		if keys[name], err = table.ParseKey(values[0]); err != nil {
			return nil, nil, fmt.Errorf("%s is %w", name, err)
		}
	}
	return parameters, keys, nil
}

func (s *Server) serveKey(w http.ResponseWriter, r *http.Request, table driver.Table, key []byte) error {
	entry, found, err := s.Get(r.Context(), table, key)
	if !found {
		return cmp.Or(err, errNoKey)
	}
	view, err := viewEntry(table, entry)
	if err != nil {
		return err
	}
	return writeJSON(w, view)
}

func viewEntry(table driver.Table, entry driver.Entry) (entryView, error) {
	key, value, err := table.JSON(entry.Key, entry.Value)
	return entryView{key, value, entry.Partition}, err
}
