package console

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-go/millrace/internal/driver"
	"github.com/millrace-go/millrace/internal/flow"
)

// queryTimeout is how long a query waits for a rebalance, a restore or a commit. It is longer
// than a run of dead letters can put a commit off.
const queryTimeout = 8 * time.Second

// Get returns a key's committed entry, from whichever instance has it.
//
// A table that is keyed like its stream has the key where the shuffle put it. Nothing says which
// tables are, so a miss there is put to all the other partitions.
func (s *Server) Get(ctx context.Context, table driver.Table, key []byte) (entry driver.Entry, found bool, err error) {
	q := driver.Query{Operator: table.Operator, Table: table.Name, From: key, Exact: true, Limit: 1}
	page, err := s.persist(ctx, q, func(ctx context.Context, owners []driver.Owner) (driver.Page, error) {
		home := flow.PartitionOf(key, len(owners))
		page, err := s.gather(ctx, q, owners, func(p int) bool { return p == home })
		if err != nil || len(page.Entries) > 0 {
			return page, err
		}
		return s.gather(ctx, q, owners, func(p int) bool { return p != home })
	})
	if err != nil || len(page.Entries) == 0 {
		return entry, false, err
	}
	return page.Entries[0], true, nil
}

// Range returns a table's first committed entries from from on and, unless it is nil, below to.
func (s *Server) Range(ctx context.Context, table driver.Table, from, to []byte, limit int) (driver.Page, error) {
	q := driver.Query{Operator: table.Operator, Table: table.Name, From: from, To: to, Limit: limit}
	if err := q.Check(); err != nil {
		return driver.Page{}, badRequest{err}
	}
	return s.persist(ctx, q, func(ctx context.Context, owners []driver.Owner) (driver.Page, error) {
		return s.gather(ctx, q, owners, func(int) bool { return true })
	})
}

// persist repeats attempt, with the owners as they then are, while the state is unavailable.
func (s *Server) persist(ctx context.Context, q driver.Query, attempt func(context.Context, []driver.Owner) (driver.Page, error)) (page driver.Page, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var earlier error
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		var owners []driver.Owner
		if owners, err = s.instance.Load().Owners(q.Operator); err == nil {
			page, err = attempt(ctx, owners)
		}
		if !errors.Is(err, driver.ErrUnavailable) {
			return page, err
		}
		if ctx.Err() != nil && earlier != nil {
			return page, earlier // the last attempt was only cut short
		}
		select {
		case <-ctx.Done():
			return page, err
		case <-time.After(pause):
			earlier = err
		}
	}
}

// gather asks each owner once, for those of its partitions that are wanted. It gives a whole
// answer or none.
func (s *Server) gather(ctx context.Context, q driver.Query, owners []driver.Owner, wanted func(partition int) bool) (driver.Page, error) {
	shares := map[driver.Owner][]int32{}
	for partition, owner := range owners {
		switch {
		case !wanted(partition):
		case !owner.Assigned:
			return driver.Page{}, fmt.Errorf("%w: partition %d is moving between instances", driver.ErrUnavailable, partition)
		case !owner.Local && owner.URL == "":
			return driver.Page{}, fmt.Errorf("partition %d is on an instance that serves no HTTP; start every instance with --http", partition)
		default:
			shares[owner] = append(shares[owner], int32(partition))
		}
	}
	var mu sync.Mutex
	var merged driver.Page
	instance := s.instance.Load()
	group, ctx := errgroup.WithContext(ctx)
	for owner, partitions := range shares {
		group.Go(func() (err error) {
			var page driver.Page
			share := q
			if share.Partitions = partitions; owner.Local {
				page, err = instance.Query(ctx, share)
			} else {
				page, err = s.askPeer(ctx, owner.URL, peerQuery{instance.Plan().App, share})
			}
			mu.Lock()
			defer mu.Unlock()
			merged.Merge(page, q.Limit)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return driver.Page{}, err
	}
	return merged, nil
}

// peerPath answers from the instance's own tasks alone, so a query is forwarded once at most.
const peerPath = "/api/peer/v1/state"

// A peerQuery names its application, because another may have taken over a dead owner's port.
type peerQuery struct {
	App string
	driver.Query
}

const (
	maxPeerQueryBytes = 1 << 20
	maxPeerPageBytes  = 8 * driver.MaxPageBytes
)

func (s *Server) askPeer(ctx context.Context, advertised string, q peerQuery) (page driver.Page, err error) {
	peer, err := parseAdvertised(advertised)
	if err != nil {
		return page, fmt.Errorf("another instance's %w", err)
	}
	body, err := json.Marshal(q)
	if err != nil {
		return page, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, peer.String()+peerPath, bytes.NewReader(body))
	if err != nil {
		return page, err
	}
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	unavailable := func(cause string) error {
		if isLoopback(peer.Hostname()) {
			cause += " (if it runs on another host, give it an --http address that this one can reach)"
		}
		return fmt.Errorf("%w: the instance at %s: %s", driver.ErrUnavailable, peer, cause)
	}
	response, err := s.peers.RoundTrip(request)
	if err != nil {
		return page, unavailable(err.Error())
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		if err := json.NewDecoder(io.LimitReader(response.Body, maxPeerPageBytes)).Decode(&page); err != nil {
			return driver.Page{}, unavailable(err.Error())
		}
		return page, nil
	}
	said, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // the status says enough
	cause := strings.TrimPrefix(strings.TrimSpace(string(said)), driver.ErrUnavailable.Error()+": ")
	if response.StatusCode == http.StatusServiceUnavailable {
		return page, unavailable(cause)
	}
	return page, fmt.Errorf("the instance at %s answered %d %q; all instances need the same --http-token, and an --advertise that leads to them", peer, response.StatusCode, cause)
}

func servePeer(w http.ResponseWriter, r *http.Request, instance *driver.Driver) error {
	var q peerQuery
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxPeerQueryBytes)).Decode(&q); err != nil {
		return badRequest{err}
	}
	if app := instance.Plan().App; q.App != app {
		return fmt.Errorf("%w: it is of %s", driver.ErrUnavailable, app)
	}
	if err := q.Check(); err != nil {
		return badRequest{err}
	}
	ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
	defer cancel()
	page, err := instance.Query(ctx, q.Query)
	if err != nil {
		return err
	}
	return writeJSON(w, page)
}
