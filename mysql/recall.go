package mysql

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-go/millrace/cdc"
)

// CheckOrRecall is [Check] for a service that must be able to restart during an outage. It notes
// what Check found in dir, and answers from that note while the server cannot be reached. So only
// settings that have never worked are refused. With an empty dir it is just Check.
func CheckOrRecall[T any](ctx context.Context, db *DB, table cdc.Table[T], dir string) (cdc.Table[T], error) {
	checked, err := Check(ctx, db, table)
	if dir == "" {
		return checked, err
	}
	path := filepath.Join(dir, fmt.Sprintf("mysql-%.8x.json", sha256.Sum256(fmt.Append(nil, db, db.Location(), table.Name, table.Columns))))
	note := struct {
		Unsigned []string          `json:"unsigned"`
		Types    map[string]string `json:"types"`
	}{checked.Unsigned, checked.Types}
	if err == nil {
		// Without the note, the next start merely needs the server.
		if data, err := json.Marshal(note); err == nil && os.MkdirAll(dir, 0o700) == nil {
			_ = os.WriteFile(path, data, 0o600)
		}
		return checked, nil
	}
	data, _ := os.ReadFile(path)
	if !IsOutage(err) || json.Unmarshal(data, &note) != nil {
		return checked, err
	}
	table.Unsigned, table.Types = note.Unsigned, note.Types
	return table, nil
}
