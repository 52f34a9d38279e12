package chaos

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fault's strike reports whether it hit work in progress. If not, it is tried again.
type fault struct {
	name   string
	strike func(*attack) bool
}

// An attack is one try at a fault, on an instance whose lock it holds.
type attack struct {
	*instance
	*rand.Rand
}

func (s *service) faults() []fault {
	faults := []fault{
		{"SIGSTOP past the session timeout, before a transaction", func(a *attack) bool { return a.freeze(opening) }},
		{"SIGSTOP past the session timeout, at its commit", func(a *attack) bool { return a.freeze(at(kmsg.EndTxn, false)) }},
		{"SIGKILL", func(a *attack) bool { return a.crash(false) }},
		{"lost disk", func(a *attack) bool { return a.crash(true) }},
		{"commit reply dropped", func(a *attack) bool { return a.during(a.step(true), (*snare).drop) }},
		{"commit request dropped", func(a *attack) bool { return a.during(a.step(false), (*snare).drop) }},
		{"commit reply delayed", func(a *attack) bool { return a.during(a.step(true), a.delay) }},
		{"commit request delayed", func(a *attack) bool { return a.during(a.step(false), a.delay) }},
		{"commit request delayed into the next transaction", (*attack).commitLate},
		{"scaling up", (*attack).scaleUp},
		{"scaling down", (*attack).scaleDown},
	}
	if s.mysql != nil {
		faults = append(faults, fault{"MySQL outage", (*attack).cutMySQL})
	}
	if s.redis != nil {
		faults = append(faults, fault{"Redis outage", (*attack).cutRedis})
	}
	return append(faults, fault{"SIGSTOP past the session timeout, at any step", func(a *attack) bool { return a.freeze(a.anyStep()) }})
}

func opening(m message) bool { return m.opens && !m.reply }

func at(key kmsg.Key, reply bool) func(message) bool {
	return func(m message) bool { return m.key() == key && m.reply == reply }
}

// step picks a message of a transaction, most often the one that decides it.
func (a *attack) step(reply bool) func(message) bool {
	keys := []kmsg.Key{kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.EndTxn}
	return at(keys[a.IntN(len(keys))], reply)
}

func (a *attack) anyStep() func(message) bool { return a.step(a.coin()) }

func (a *attack) coin() bool { return a.IntN(2) == 0 }

func (a *attack) linger(least, most time.Duration) {
	pause(a.service.ctx, least+time.Duration(a.Int64N(int64(most-least))))
}

// during strikes while a message of one of the instance's transactions is held.
func (in *instance) during(trigger func(message) bool, strike func(*snare)) bool {
	if in.process == nil {
		return false
	}
	s := in.kafka.set(commitTalk, trigger)
	defer s.lift()
	if !s.springs() {
		return false
	}
	strike(s)
	return true
}

// delay may outlast the transaction's timeout. A request may also outlive its connection, and so
// arrive after its own retry.
func (a *attack) delay(s *snare) {
	if !s.caught.reply && a.coin() {
		s.hangUp()
		s.remove()
	}
	if a.IntN(4) == 0 {
		a.linger(5*time.Second, 7*time.Second)
	} else {
		a.linger(100*time.Millisecond, 2*time.Second)
	}
}

// commitLate breaks the connection of an EndTxn, and delivers it when a later transaction is half written.
func (a *attack) commitLate() (hit bool) {
	return a.during(at(kmsg.EndTxn, false), func(late *snare) {
		late.remove()
		writes := 0
		next := a.kafka.set(commitTalk, func(m message) bool {
			if m.opens {
				writes = 0
			}
			if at(kmsg.Produce, false)(m) {
				writes++
			}
			return writes == min(2, len(a.service.seeds)) // one broker gets one request
		})
		defer next.lift()
		late.hangUp()
		hit = next.springs()
		a.linger(50*time.Millisecond, 100*time.Millisecond)
		late.lift()
		a.linger(200*time.Millisecond, 500*time.Millisecond)
	}) && hit
}

// crash restarts the process before or after the group has noticed. Its last request may arrive
// after its successor's first.
func (a *attack) crash(loseDisk bool) bool {
	return a.during(a.anyStep(), func(s *snare) {
		a.kill()
		if s.remove(); a.coin() {
			s.drop()
		}
		if a.hasSavedState() && loseDisk {
			a.service.note("lost disks that held saved state")
		} else if a.hasSavedState() {
			a.service.note("restarts from saved state")
		}
		if loseDisk {
			if err := os.RemoveAll(a.dir); err != nil {
				a.service.t.Error(err)
			}
		}
		a.linger(0, 3*sessionTimeout/2)
		a.start()
		a.linger(0, time.Second)
	})
}

// freeze wakes the process once its tasks have gone to others, and keeps that news from it for a
// moment, so that only the brokers can stop its stale work.
func (a *attack) freeze(trigger func(message) bool) (dropped bool) {
	return a.during(trigger, func(s *snare) {
		a.signal(syscall.SIGSTOP)
		news := a.kafka.set(groupTalk, func(message) bool { return true })
		defer news.lift()
		pause(a.service.ctx, sessionTimeout)
		for tries := 0; !dropped && tries < 30 && pause(a.service.ctx, 100*time.Millisecond); tries++ {
			dropped = !a.isMember()
		}
		a.linger(time.Second, 2*time.Second)
		a.signal(syscall.SIGCONT)
		s.lift()
		a.linger(500*time.Millisecond, 1500*time.Millisecond)
	}) && dropped
}

// scaleUp has a new instance join while another is in a transaction.
func (a *attack) scaleUp() (hit bool) {
	if a.process != nil {
		return false
	}
	join := a.kafka.set(groupTalk, at(kmsg.JoinGroup, false))
	defer join.lift()
	a.start()
	joining := false
	for tries := 0; tries < 5 && !joining; tries++ { // a start can be slow
		joining = join.springs()
	}
	for _, other := range slices.Repeat(a.service.instances, 2) {
		if joining && !hit && other != a.instance {
			s := other.kafka.set(commitTalk, a.anyStep())
			if hit = s.springs(); hit {
				join.lift()
				a.linger(100*time.Millisecond, time.Second)
			}
			s.lift()
		}
	}
	if !hit {
		a.kill()
		join.drop()
		a.process = nil
		return false
	}
	a.service.wanted.Add(1)
	return true
}

func (a *attack) scaleDown() bool {
	hit := a.service.wanted.Add(-1) > 0 && a.during(a.anyStep(), func(*snare) {
		a.signal(syscall.SIGTERM)
		a.linger(0, 200*time.Millisecond)
	})
	if !hit {
		a.service.wanted.Add(1)
		return false
	}
	if err := a.wait(); err != nil {
		a.service.t.Errorf("after SIGTERM: %v", err)
	}
	a.process = nil
	return true
}

// cutMySQL strikes at a statement or its reply, and for a sink often at a COMMIT.
func (a *attack) cutMySQL() bool {
	const query, execute = 0x03, 0x17
	commit := a.service.writesMySQL && a.coin()
	return a.cut(a.service.mysql, func(request []byte) bool {
		if commit {
			return bytes.HasSuffix(request, []byte("COMMIT"))
		}
		return len(request) > 4 && request[3] == 0 && (request[4] == query || request[4] == execute)
	})
}

func (a *attack) cutRedis() bool {
	return a.cut(a.service.redis, func(request []byte) bool { return bytes.Contains(request, []byte("millrace")) }) // as the keys of caches and sinks do
}

func (a *attack) cut(server *proxy, isWork func(request []byte) bool) bool {
	reply := a.coin()
	s := server.set(commitTalk, func(m message) bool { return m.reply == reply && isWork(m.request) })
	defer s.lift()
	if !s.springs() {
		return false
	}
	s.drop()
	a.linger(500*time.Millisecond, 4*time.Second)
	return true
}

// restartBroker kills the broker that a transaction is talking to.
func (a *attack) restartBroker() bool {
	return a.during(a.anyStep(), func(s *snare) {
		brokers := a.service.brokers
		victim := brokers[slices.IndexFunc(brokers, func(b *broker) bool { return b.address == s.caught.server })]
		victim.kill()
		victim.start(a.service.t)
	})
}
