package driver

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// An identity lets a restarted instance pick up from its dead self: the same transactional
// id aborts the open transaction, and the old member id is removed from the group. Both
// would otherwise have to time out.
type identity struct {
	// Place is the host and directory that the file was written in. A copy elsewhere must
	// not share the id, or the two would fence each other.
	Place    string `json:"place"`
	Instance string `json:"instance"`
	Member   string `json:"member"`

	dir  string
	lock *flock.Flock
}

// StateDir returns an application's directory under root, which may be empty for the default.
func StateDir(root, app string) string {
	if root == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			cache = os.TempDir()
		}
		root = filepath.Join(cache, "millrace")
	}
	return filepath.Join(root, app)
}

func lockStateDir(config *Config, app string) (*identity, error) {
	dir, err := filepath.Abs(StateDir(config.StateDir, app))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	lock, locked := flock.New(filepath.Join(dir, "lock")), false
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the state directory (%w); choose another with --state-dir", err)
	}
	if !locked {
		return nil, fmt.Errorf("another instance is using the state directory %s; give this one its own with --state-dir", dir)
	}
	host, _ := os.Hostname() // an unknown host is just another place
	id := &identity{dir: dir, lock: lock}
	data, _ := os.ReadFile(id.path()) // without the file, this is a new instance
	if place := host + ":" + dir; json.Unmarshal(data, id) != nil || id.Place != place || id.Instance == "" {
		id.Place, id.Instance, id.Member = place, rand.Text(), ""
	}
	return id, nil
}

func (id *identity) path() string { return filepath.Join(id.dir, "instance.json") }

func (id *identity) saveMember(member string) error {
	id.Member = member
	if err := os.WriteFile(id.path(), mustJSON(id), 0o600); err != nil {
		return fmt.Errorf("cannot write to the state directory (%w); free some space, or choose another with --state-dir", err)
	}
	return nil
}
