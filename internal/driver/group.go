package driver

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/task"
)

// A membership is one unbroken stay in the group. Work is committed under the membership
// that it began in, so the broker refuses it once that has ended, even if the instance has
// joined again and got the same tasks back.
type membership struct {
	id         string
	generation atomic.Int32
	lost       atomic.Bool
}

// A groupEvent is an assignment, the loss of all tasks (no membership), or a lasting error.
type groupEvent struct {
	membership *membership
	assignment assignment
	err        error
	// applied is closed by the loop once it has committed and dropped what it lost.
	applied chan struct{}
}

// A member speaks the classic consumer group protocol, cooperatively: it keeps running its
// tasks through a rebalance, and gives one up before anyone else can get it.
//
// It makes the requests itself because kgo's group consumer joins again under a new id
// without reporting its partitions lost, and fetches offsets that the engine does not use.
type member struct {
	client   *kgo.Client
	config   *Config
	env      *task.Env
	identity *identity
	url      string
	events   chan groupEvent
	rejoin   chan struct{}
	// copies is what the loop last said about the state that it holds.
	copies atomic.Pointer[[]stateCopy]

	current *membership
	id      string
	owned   []task.Partition
	drain   *drainPlan
}

const (
	protocolName     = "millrace-1"
	rebalanceTimeout = 60 * time.Second
	// A task that was given up stands still until every member has heard of the next
	// rebalance, so heartbeats are frequent just after each one.
	eagerHeartbeat, eagerFor = 50 * time.Millisecond, 2 * time.Second
)

func (m *member) run(ctx context.Context) {
	// The last process with this state directory is dead, since this one holds the lock. The
	// group need not wait out its session.
	m.leave(ctx, m.identity.Member)
	p := patience{log: m.config.Logger, what: "join the group " + m.env.Plan.App}
	for ctx.Err() == nil {
		err := m.serveGeneration(ctx, &p)
		switch {
		case err == nil || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.MemberIDRequired):
		case errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration):
			m.lose(ctx)
		case errors.Is(err, kerr.InvalidSessionTimeout):
			err = fmt.Errorf("the brokers refuse a --session-timeout of %v; stay within their group.min.session.timeout.ms (6s by default) and group.max.session.timeout.ms", m.config.SessionTimeout)
			send(ctx, m.events, groupEvent{err: err})
			return
		case isLasting(err):
			send(ctx, m.events, groupEvent{err: fmt.Errorf("join the group %s: %w", m.env.Plan.App, err)})
			return
		default:
			p.wait(ctx, err)
		}
	}
}

func (m *member) lose(ctx context.Context) {
	if m.current != nil {
		m.current.lost.Store(true)
		m.config.Logger.Warn("the group has dropped this instance, which gives up its tasks and joins again")
		send(ctx, m.events, groupEvent{applied: make(chan struct{})})
	}
	m.leave(ctx, m.id)
	m.current, m.id, m.owned = nil, "", nil
}

// leave is a courtesy: if it fails, the session times out.
func (m *member) leave(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request := kmsg.LeaveGroupRequest{Group: m.env.Plan.App, MemberID: id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
	if _, err := request.RequestWith(ctx, m.client); err != nil {
		m.config.Logger.Debug("could not leave the group", zap.Error(err))
	}
}

// serveGeneration joins, passes the assignment on, and returns when it is time to join again.
func (m *member) serveGeneration(ctx context.Context, p *patience) error {
	joined, err := m.join(ctx)
	if err != nil {
		return err
	}
	assigned, err := m.sync(ctx, joined)
	if err != nil {
		return err
	}
	p.succeeded()
	if assigned.Drain != nil && m.drain != nil {
		m.drain = assigned.Drain
	}
	gaveUp := len(without(m.owned, assigned.partitions)) > 0
	event := groupEvent{membership: m.current, assignment: assigned, applied: make(chan struct{})}
	err = m.heartbeat(ctx, event, gaveUp)
	m.owned = assigned.partitions
	return err
}

func (m *member) join(ctx context.Context) (*kmsg.JoinGroupResponse, error) {
	select {
	case <-m.rejoin: // this join answers it
	default:
	}
	offer := offer{owned: m.owned, Drain: m.drain, Standbys: m.config.Standbys, URL: m.url}
	if copies := m.copies.Load(); copies != nil {
		offer.Copies = *copies
	}
	request := kmsg.JoinGroupRequest{
		Group: m.env.Plan.App, MemberID: m.id, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(m.config.SessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: offer.encode(inputTopics(m.env.Plan))}},
	}
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	if (err == nil || errors.Is(err, kerr.MemberIDRequired)) && response.MemberID != m.id {
		m.id, m.current, m.owned = response.MemberID, nil, nil
		if err := m.identity.saveMember(m.id); err != nil {
			return nil, refusal{err}
		}
	}
	if err != nil {
		return nil, err
	}
	if m.current == nil {
		m.current = &membership{id: m.id}
	}
	m.current.generation.Store(response.Generation)
	return response, nil
}

func (m *member) sync(ctx context.Context, joined *kmsg.JoinGroupResponse) (assignment, error) {
	request := kmsg.SyncGroupRequest{
		Group: m.env.Plan.App, Generation: joined.Generation, MemberID: m.id, ProtocolType: new("consumer"), Protocol: joined.Protocol,
	}
	if joined.LeaderID == m.id {
		offers := make([]offer, len(joined.Members))
		for i, other := range joined.Members {
			if err := offers[i].decode(other.ProtocolMetadata); err != nil {
				return assignment{}, refusal{fmt.Errorf("member %s is not an instance of this service: %w", other.MemberID, err)}
			}
		}
		for i, a := range withDirectory(m.env, offers, balance(m.env, offers)) {
			request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: joined.Members[i].MemberID, MemberAssignment: a.encode()})
		}
	}
	var assigned assignment
	response, err := request.RequestWith(ctx, m.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err == nil {
		err = assigned.decode(response.MemberAssignment)
	}
	return assigned, err
}

// heartbeat keeps the session alive, however long the loop takes over the event. It does not
// join again before then, because that would tell the group that lost tasks are free.
func (m *member) heartbeat(ctx context.Context, event groupEvent, rejoin bool) error {
	ticker, settled := time.NewTicker(eagerHeartbeat), time.After(eagerFor)
	defer ticker.Stop()
	request := kmsg.HeartbeatRequest{Group: m.env.Plan.App, Generation: m.current.generation.Load(), MemberID: m.id}
	events, applied := m.events, event.applied
	for applied != nil || !rejoin {
		select {
		case events <- event:
			events = nil
		case <-applied:
			applied = nil
		case <-m.rejoin:
			rejoin = true
		case <-ctx.Done():
			return ctx.Err()
		case <-settled:
			ticker.Reset(min(m.config.SessionTimeout/4, 500*time.Millisecond))
		case <-ticker.C:
			response, err := request.RequestWith(ctx, m.client)
			if err != nil {
				continue // the fetcher reports outages
			}
			switch err := kerr.ErrorForCode(response.ErrorCode); {
			case errors.Is(err, kerr.RebalanceInProgress):
				rejoin = true
			case err != nil && !kerr.IsRetriable(err):
				m.current.lost.Store(true)
				return errors.Join(err, kerr.UnknownMemberID)
			}
		}
	}
	return nil
}
