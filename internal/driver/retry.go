package driver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"
)

// lasting are the errors that only a change of settings can end.
var lasting = []error{
	kerr.ClusterAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed,
	kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism,
	kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InvalidTransactionTimeout,
	kerr.InvalidConfig, kerr.InvalidPartitions, kerr.InvalidReplicationFactor, kerr.InvalidTopicException, kerr.PolicyViolation,
	kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.OffsetMetadataTooLarge,
	kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat,
}

// A refusal is a lasting error of the driver's own finding.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isLasting(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused || slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) })
}

// A patience paces the attempts at one thing during an outage, and the log lines about it.
type patience struct {
	log      *zap.Logger
	what     string
	pause    time.Duration
	warnAt   time.Time
	didWarn  bool
	failures int
}

// wait pauses after a failure, and reports whether to try again.
func (p *patience) wait(ctx context.Context, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	now := time.Now()
	if p.failures++; p.failures == 1 {
		p.warnAt = now.Add(2 * time.Second) // leaders move all the time; that is no news
	} else if now.After(p.warnAt) {
		p.log.Warn("cannot "+p.what+"; trying again", zap.Error(err))
		p.warnAt, p.didWarn = now.Add(30*time.Second), true
	}
	p.pause = min(max(2*p.pause, 10*time.Millisecond), time.Second)
	return sleep(ctx, p.pause)
}

func (p *patience) succeeded() {
	if p.didWarn {
		p.log.Info("can " + p.what + " again")
	}
	*p = patience{log: p.log, what: p.what}
}

// retry repeats attempt until it succeeds, fails for good, or ctx ends.
func retry[T any](ctx context.Context, log *zap.Logger, what string, attempt func() (T, error)) (T, error) {
	p := patience{log: log, what: what}
	for {
		result, err := attempt()
		if err == nil {
			p.succeeded()
		}
		if err == nil || isLasting(err) || !p.wait(ctx, err) {
			return result, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// send reports whether value was taken before ctx ended.
func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// nudge leaves a signal in a channel of capacity one.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
