package capture

import (
	"context"
	"fmt"

	"github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/replica"
)

// The keys of the position topic. They carry the version of their format.
const positionKey, routesKey = "position/1", "tables/1"

// saved is the reader's state as of the last commit.
type saved struct {
	at replica.Bookmark
	// routes are those of the running reader, and so may be ahead of encoded.
	routes  []Route
	encoded []byte
}

func (k *kafka) positionTopic() string { return k.config.Name + "-position" }

func (k *kafka) readSaved(ctx context.Context, ends listOffsets) (*saved, error) {
	s := new(saved)
	err := k.readAll(ctx, k.positionTopic(), ends, func(r *kgo.Record) error {
		switch string(r.Key) {
		case positionKey:
			s.at = replica.Bookmark{}
			return json.Unmarshal(r.Value, &s.at)
		case routesKey:
			s.routes = nil
			return json.Unmarshal(r.Value, &s.routes)
		}
		return fmt.Errorf("the key %.40q is not one of this version's; upgrade, or choose another --name", r.Key)
	})
	return s, err
}

func (s *saved) encodeRoutes() (err error) {
	s.encoded, err = json.Marshal(s.routes)
	return err
}

// resume returns a state that has nothing of an attempt that failed.
func (s *saved) resume() (*replica.State, error) {
	s.routes = nil
	err := json.Unmarshal(s.encoded, &s.routes)
	state := &replica.State{At: s.at, Revision: 1} // so that the first commit has the routes
	for _, route := range s.routes {
		state.Tables = append(state.Tables, route.Table)
	}
	return state, err
}
