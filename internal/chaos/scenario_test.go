package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// scenario returns a service whose first two instances have little memory. None runs yet.
func scenario(t *testing.T, name string) *service {
	t.Parallel()
	r := newRun(t)
	return r.newService(name, workloads[name](r))
}

func (s *service) until(what string, done func() bool) {
	s.t.Helper()
	if !s.await(what, func(context.Context) error {
		if done() {
			return nil
		}
		return errors.New("not yet")
	}) {
		s.t.FailNow()
	}
}

func TestKillBeforeACommitCountsNothingTwiceThoughStateIsOnDisk(t *testing.T) {
	s := scenario(t, "wordcount")
	in, half := s.instances[0], len(s.records)/2
	s.send(s.records[:half])
	in.start()
	s.until("state to reach the disk", in.hasSavedState)

	// Records take a few commits to pass all stages, so each round lets one more through.
	rest := s.records[half:]
	for round, chunk := range slices.Collect(slices.Chunk(rest, len(rest)/4+1)) {
		s.send(chunk)
		commits := 0
		held := in.kafka.set(commitTalk, func(m message) bool {
			if at(kmsg.EndTxn, false)(m) {
				commits++
			}
			return commits > round
		})
		s.until("a commit", held.springs)
		time.Sleep(time.Second) // for a save, were one to start early
		in.kill()
		held.drop()
		held.lift()
		in.start()
	}
	s.until("the last process to start", func() bool { return s.members() == 1 && in.isMember() })
	in.kill()
	in.process = nil
	s.drain()
	s.check(s)
}

func (s *service) members() int {
	groups, _ := s.admin.DescribeGroups(s.ctx, s.group()) // after an error there are none
	return len(groups[s.group()].Members)
}

// sharesEveryTopic reports whether each of two members has some of every topic with several partitions.
func (s *service) sharesEveryTopic() bool {
	groups, _ := s.admin.DescribeGroups(s.ctx, s.group()) // after an error there are none
	group, shared := groups[s.group()], true
	for _, member := range group.Members {
		assigned, ok := member.Assigned.AsConsumer()
		shared = shared && ok && len(assigned.Topics) == len(group.AssignedPartitions())
	}
	return shared && group.State == "Stable" && len(group.Members) == 2
}

func TestTaskRevokedInMidRestoreHasEveryKeyWhenItComesBack(t *testing.T) {
	s := scenario(t, "wordcount")
	restoring, helper, half := s.instances[1], s.instances[2], len(s.records)/2
	s.send(s.records[:half])
	helper.start()
	s.until("the first half to be read", func() bool { return s.members() == 1 && len(s.committed("wordcount.totals")) > 5000 })
	helper.signal(syscall.SIGTERM)
	must(t, helper.wait())

	fetched := 0
	held := restoring.kafka.set(fetchTalk, func(m message) bool {
		fetched += m.size
		return fetched > 400_000
	})
	defer held.lift()
	restoring.start()
	s.until("the restore to be stuck halfway", func() bool {
		_, left, logged := strings.Cut(restoring.output(), `"records_left":`)
		return logged && left[0] != '0'
	})
	helper.start()
	s.until("tasks to be revoked", s.sharesEveryTopic)
	helper.signal(syscall.SIGTERM)
	must(t, helper.wait())
	helper.process = nil

	held.lift()
	s.send(s.records[half:])
	if s.catchUp() {
		s.drain()
		s.check(s)
	}
}

func TestFullDiskStopsTheServiceAndItResumes(t *testing.T) {
	s := scenario(t, "wordcount")
	in := s.instances[0]
	s.send(s.records)
	// To the service, a limit on the size of files is a disk that fills up in mid-write.
	in.execute(append([]string{"sh", "-c", `ulimit -f 100 && exec "$@"`, "sh"}, in.command("run", "--drain", "--http=off")...))
	err := fmt.Sprint(in.wait())
	for _, want := range []string{"exit status 1: wordcount: cannot write to the state directory", "nothing is lost", "--state-dir"} {
		if !strings.Contains(err, want) {
			t.Fatalf("the service ended with %s; want %q", err, want)
		}
	}
	if members := s.members(); members > 0 {
		t.Fatalf("the service left %d members in its group", members)
	}
	in.process = nil
	s.drain()
	if s.check(s); !in.hasSavedState() {
		t.Error("with room again, no state was saved")
	}
}

func TestResetAndASecondRunGiveTheSameRevenue(t *testing.T) {
	s := scenario(t, "orderjoin")
	s.send(s.records)
	s.drain()
	s.check(s)
	first := revenue(s)

	// The second run starts on a disk that the reset has not seen.
	other := s.instances[1]
	other.execute(other.command("reset", "--yes"))
	must(t, other.wait())
	if left := revenue(s); len(left) > 0 {
		t.Fatalf("the reset left the revenue %v", left)
	}
	s.drain()
	expect(s, "the revenue after a reset", revenue(s), first)
}
