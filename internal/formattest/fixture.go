package formattest

import (
	"archive/zip"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/disk"
	"github.com/millrace-go/millrace/internal/flow"
	"github.com/millrace-go/millrace/internal/graph"
)

// A fixture is a zip file of this, as kafka.json, and of the disk, under tables/.
type fixture struct {
	// Sent is the input that the service had read, and Unsent the rest.
	Sent, Unsent map[string][]string
	Topics       map[string]storedTopic
	HasDisk      bool
}

type storedTopic struct {
	ID   string
	Role graph.Role
	// Partitions holds each offset's record, and nil for a marker.
	Partitions [][]*storedRecord
}

type storedRecord struct{ Key, Value []byte }

func readFixture(t *testing.T, archive fs.FS) (f fixture) {
	data, err := fs.ReadFile(archive, "kafka.json")
	must(t, err)
	must(t, json.Unmarshal(data, &f))
	return f
}

func (s *site) topicID(name string) string {
	id := s.broker.TopicInfo(name).TopicID
	return hex.EncodeToString(id[:])
}

func (s *site) writeFixture(path string, sent, unsent map[string][]string) {
	_, err := os.Stat(s.tables())
	f := fixture{Sent: sent, Unsent: unsent, Topics: map[string]storedTopic{}, HasDisk: err == nil}
	for _, topic := range s.plan.Topics {
		stored := storedTopic{ID: s.topicID(topic.Name), Role: topic.Role}
		stored.Partitions = make([][]*storedRecord, len(s.broker.PartitionInfos(topic.Name)))
		for _, p := range s.broker.PartitionInfos(topic.Name) {
			stored.Partitions[p.Partition] = make([]*storedRecord, p.HighWatermark)
		}
		f.Topics[topic.Name] = stored
	}
	for _, r := range s.read(func(t graph.PlannedTopic) bool { return t.Role != graph.RoleInput }) {
		f.Topics[r.Topic].Partitions[r.Partition][r.Offset] = &storedRecord{r.Key, r.Value}
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	file, err := archive.Create("kafka.json")
	must(s.t, err)
	must(s.t, json.NewEncoder(file).Encode(f))
	root := s.t.TempDir()
	if f.HasDisk {
		must(s.t, os.CopyFS(filepath.Join(root, "tables"), os.DirFS(s.tables())))
	}
	must(s.t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, packed.Bytes(), 0o644)))
}

// restore puts every record back at its offset. The new topics have new ids, which the description
// and the disk are told; nothing else is touched.
func (s *site) restore(f fixture) {
	s.send(f.Sent)
	var newIDs []string
	for name, topic := range f.Topics {
		settings := map[string]string{"retention.ms": "-1"}
		if topic.Role == graph.RoleChangelog || topic.Role == graph.RolePositions || topic.Role == graph.RoleDescription {
			settings["cleanup.policy"] = "compact"
		}
		if topic.Role != graph.RoleInput {
			must(s.t, s.broker.CreateTopic(name, int32(len(topic.Partitions)), settings))
		}
		newIDs = append(newIDs, topic.ID, s.topicID(name))
	}
	saved := s.adoptDisk()
	for name, topic := range f.Topics {
		for partition, records := range topic.Partitions {
			for offset, r := range records {
				switch {
				case topic.Role == graph.RoleInput:
					continue
				case r == nil || int64(offset) < saved[name][partition]: // so that only the disk has it
					r = filler(topic.Role)
				case topic.Role == graph.RoleDescription:
					r = &storedRecord{r.Key, []byte(strings.NewReplacer(newIDs...).Replace(string(r.Value)))}
				}
				s.broker.Produce(name, partition, r.Key, r.Value)
			}
		}
	}
	must(s.t, s.broker.Flush(s.t.Context()))
}

// filler takes up an offset, and means nothing.
func filler(role graph.Role) *storedRecord {
	if role == graph.RoleRepartition {
		return &storedRecord{Value: flow.ShuffleHeader(flow.KindProgress)}
	}
	return &storedRecord{Key: []byte{0}}
}

// adoptDisk returns how much of each changelog partition the disk holds.
func (s *site) adoptDisk() map[string]map[int]int64 {
	db := disk.Open(s.tables(), 1<<20, zap.NewNop())
	defer db.Close()
	saved := map[string]map[int]int64{}
	var parts []disk.Part
	for _, mark := range db.Marks() {
		if s.broker.TopicInfo(mark.Topic) == nil {
			continue // a global table's, which is never trusted
		}
		if saved[mark.Topic] == nil {
			saved[mark.Topic] = map[int]int64{}
		}
		mark.TopicID, mark.CurrentAt, saved[mark.Topic][int(mark.Partition)] = s.broker.TopicInfo(mark.Topic).TopicID, time.Now(), mark.Next
		parts = append(parts, disk.Part{Mark: mark})
	}
	if len(parts) > 0 {
		db.Save(parts)
	} else if _, err := os.Stat(s.tables()); err == nil && len(db.Marks()) == 0 {
		s.t.Fatal("the fixture's disk holds nothing that this version can read")
	}
	must(s.t, db.Err())
	return saved
}
