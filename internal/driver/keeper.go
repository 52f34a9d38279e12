package driver

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/changelog"
	"github.com/millrace-go/millrace/internal/disk"
	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/task"
)

// A keeper is the loop's side of the disk. Snapshots are taken as a commit begins, when the
// tables hold exactly that commit, and are saved beside the loop once it has succeeded.
type keeper struct {
	disk *disk.DB
	logs map[task.Partition]*keptLog

	snapshots         []disk.Part // waiting for their commit
	saving            []disk.Part
	saved             chan error // nil unless saving
	savedAt           time.Time
	hasSaved, evicted bool

	memoryBytes, unsavedBytes, afterEviction int
	// overflowing stops everything that adds to state, until a save lets some be evicted.
	overflowing bool
	// restoring says that a task waits for its state.
	restoring bool
	unused    map[disk.Mark]bool // at the last sweep
}

// A keptLog is state in memory, with its place on disk and in its changelog.
type keptLog struct {
	follower
	log  *changelog.Log
	view *disk.View
	// running says that this instance writes the changelog, and so misses nothing.
	running bool
}

const (
	// A restart replays what is unsaved, so that is bounded. It is saved sooner when there
	// is time to spare.
	maxUnsavedBytes      = 384 << 20
	spareUnsavedBytes    = 4 << 20
	spareSaveInterval    = 3 * time.Second
	saveInterval         = time.Minute
	unchangedSaveAfter   = time.Hour // so that the marks stay young
	leastEvictedBytes    = 64 << 10
	preloadBytes         = 16 << 20
	tombstoneSafetyShare = 2
)

func (l *loop) openDisk(dir string) {
	l.keeper = keeper{disk: disk.Open(dir, l.config.cacheBytes(), l.log), logs: map[task.Partition]*keptLog{}, savedAt: time.Now()}
	l.disk.Drop(slices.DeleteFunc(l.disk.Marks(), l.trusts)...)
	l.hasSaved = len(l.disk.Marks()) > 0
}

func (l *loop) closeDisk() {
	_ = l.awaitSave() // the disk has noted any failure itself
	l.refreshViews()
	l.disk.Close()
}

// refreshViews has reads see every save so far, and frees the files of older versions.
func (l *loop) refreshViews() {
	l.disk.Refresh()
	for _, kept := range l.logs {
		kept.view.Close()
	}
}

// trusts refuses a copy of another topic of the same name, and one so old that compaction may
// have removed deletions that it has not seen.
func (l *loop) trusts(mark disk.Mark) bool {
	id, known := l.layout.ids[mark.Topic]
	return known && mark.TopicID == id && time.Since(mark.CurrentAt) < l.layout.tombstonesLast[mark.Topic]/tombstoneSafetyShare
}

func (l *loop) onDisk(id task.ID) bool {
	return slices.ContainsFunc(l.env.Plan.Stages[id.Stage].Nodes, func(n *graph.Node) bool {
		if !n.Stateful {
			return false
		}
		_, found := l.disk.Mark(l.env.Plan.Changelog(n), id.Partition)
		return found
	})
}

// keep puts the disk under an empty log, and says where its restore starts.
func (l *loop) keep(state task.Changelog) (*keptLog, error) {
	if slices.ContainsFunc(l.saving, func(part disk.Part) bool { return partitionOf(part.Mark) == state.Partition }) {
		if err := l.awaitSave(); err != nil {
			return nil, err
		}
	}
	mark, found := l.disk.Mark(state.Topic, state.Index)
	if found && !l.trusts(mark) {
		l.disk.Drop(mark)
		found = false
	}
	kept := &keptLog{Partition: state.Partition, currentAt: time.Now(), log: state.Log, view: l.disk.View(state.Topic, state.Index)}
	if found {
		kept.next, kept.currentAt = mark.Next, mark.CurrentAt
	}
	state.Log.Attach(kept.view, found, min(preloadBytes, l.config.tableBytes()/8)/(len(l.disk.Marks())+1))
	l.logs[state.Partition] = kept
	return kept, nil
}

func partitionOf(mark disk.Mark) task.Partition {
	return task.Partition{Topic: mark.Topic, Index: mark.Partition}
}

// release also drops the log's snapshot, whose commit may have failed.
func (l *loop) release(kept *keptLog) {
	kept.view.Close()
	delete(l.logs, kept.Partition)
	l.snapshots = slices.DeleteFunc(l.snapshots, func(part disk.Part) bool { return partitionOf(part.Mark) == kept.Partition })
}

func (l *loop) noteLogged(written []*lane) {
	for _, lane := range written {
		if kept := l.logs[lane.Partition]; kept != nil {
			kept.next = lane.next
		}
	}
}

// manageMemory evicts what the disk has, largest tables first, once state nears its share.
func (l *loop) manageMemory() {
	l.keepGlobals()
	l.measure()
	limit, busy := l.config.tableBytes(), l.saved != nil || l.snapshots != nil
	if l.memoryBytes > limit/8*5 { // garbage goes first: it costs no disk reads later
		for _, kept := range l.logs {
			kept.log.Compact()
		}
		l.measure()
	}
	// Evicting copies what stays, so it waits until a save or enough growth makes it worthwhile.
	if !busy && l.hasSaved && l.memoryBytes > max(limit/8*7, l.afterEviction+limit/4) {
		l.evict(limit / 4)
		l.afterEviction, l.evicted = l.memoryBytes, true
	}
	// With nothing to save, stopping would free nothing.
	l.overflowing = l.memoryBytes > limit && (busy || l.unsavedBytes > 0)
}

func (l *loop) measure() {
	l.memoryBytes, l.unsavedBytes = 0, 0
	for _, kept := range l.logs {
		l.memoryBytes += kept.log.MemoryBytes()
		l.unsavedBytes += kept.log.UnsavedBytes()
	}
}

func (l *loop) evict(target int) {
	logs := make([]*changelog.Log, 0, len(l.logs))
	for _, kept := range l.logs {
		logs = append(logs, kept.log)
	}
	slices.SortFunc(logs, func(a, b *changelog.Log) int { return cmp.Compare(b.MemoryBytes(), a.MemoryBytes()) })
	for _, log := range logs {
		if before := log.MemoryBytes(); l.memoryBytes > target {
			log.Evict(min(leastEvictedBytes, target/len(logs)))
			l.memoryBytes -= before - log.MemoryBytes()
		}
	}
}

func (l *loop) saveDue(load task.Load) bool {
	since, limit := time.Since(l.savedAt), l.config.tableBytes()
	switch {
	case l.saved != nil || l.snapshots != nil:
		return false
	case l.unsavedBytes == 0:
		return since > unchangedSaveAfter || l.savedAt.IsZero()
	case l.overflowing || since > saveInterval:
		return true
	case l.restoring && l.evicted:
		return l.unsavedBytes > limit/2 // so that one half fills while the other is saved
	case l.memoryBytes > limit/4*3 && l.unsavedBytes > limit/8:
		return true
	case l.restoring:
		return false // it would only lengthen the wait
	}
	return l.unsavedBytes > maxUnsavedBytes || !load.Behind && l.unsavedBytes > spareUnsavedBytes && since > spareSaveInterval
}

// endOfCommit stands for an offset that is known only once the commit has succeeded.
const endOfCommit = -1

func (l *loop) takeSnapshots() {
	l.savedAt, l.unsavedBytes = time.Now(), 0
	for p, kept := range l.logs {
		if snapshot := kept.log.Snapshot(); snapshot != nil || kept.next > 0 {
			mark := disk.Mark{Topic: p.Topic, Partition: p.Index, TopicID: l.layout.ids[p.Topic], Next: kept.next, CurrentAt: kept.currentAt}
			if kept.running {
				mark.Next, mark.CurrentAt = endOfCommit, time.Now()
			}
			l.snapshots = append(l.snapshots, disk.Part{Mark: mark, Snapshot: snapshot})
		}
	}
}

// beginSave follows the commit that the snapshots hold.
func (l *loop) beginSave() {
	parts := l.snapshots
	if l.snapshots = nil; len(parts) == 0 {
		return
	}
	for i := range parts {
		if parts[i].Next == endOfCommit {
			parts[i].Next = l.logs[partitionOf(parts[i].Mark)].next
		}
	}
	saved, db := make(chan error, 1), l.disk
	l.saving, l.saved = parts, saved
	go func() {
		db.Save(parts)
		saved <- db.Err()
	}()
}

func (l *loop) awaitSave() error {
	if l.saved == nil {
		return nil
	}
	return l.finishSave(<-l.saved)
}

func (l *loop) finishSave(err error) error {
	parts := l.saving
	if l.saving, l.saved = nil, nil; err != nil {
		return err
	}
	l.disk.Saved(parts)
	l.hasSaved, l.afterEviction = true, 0
	l.refreshViews()
	for _, part := range parts {
		part.Snapshot.Saved()
	}
	return nil
}

// saveAll commits and saves before a clean stop, so that the next start has nothing to restore.
func (l *loop) saveAll() error {
	if err := l.awaitSave(); err != nil {
		return err
	}
	if l.measure(); l.unsavedBytes == 0 || l.config.Drain && l.unsavedBytes < spareUnsavedBytes/4 {
		return nil // a small drain should not have to create a database
	}
	l.savedAt = time.Time{}
	if err := l.commitNow(); err != nil {
		return err
	}
	return l.awaitSave()
}

// sweepDisk drops the state of tasks that have been elsewhere since the last sweep.
func (l *loop) sweepDisk() {
	if l.saved != nil || l.membership == nil {
		return
	}
	var stale []disk.Mark
	unused := map[disk.Mark]bool{}
	for _, mark := range l.disk.Marks() {
		if unused[mark] = l.logs[partitionOf(mark)] == nil; unused[mark] && l.unused[mark] {
			stale = append(stale, mark)
		}
	}
	l.unused = unused
	l.disk.Drop(stale...)
	l.log.Debug("swept the disk", zap.Int("dropped", len(stale)))
}

func diskFailure(err error) error {
	if disk.IsDamage(err) {
		return fmt.Errorf("the state directory is damaged, and is rebuilt from Kafka (%w); %w", err, errStartOver)
	}
	return fmt.Errorf("cannot write to the state directory (%w); nothing is lost: free some space, or choose another with --state-dir, and start again", err)
}
