package driver

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A watchedConn shows each request's key to onRequest before it is sent. If that returns false,
// the request still arrives, but the connection breaks instead of bringing the reply.
type watchedConn struct {
	net.Conn
	onRequest func(kmsg.Key) bool
	broken    atomic.Bool
}

func watchRequests(onRequest func(kmsg.Key) bool) []kgo.Opt {
	return []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &watchedConn{Conn: conn, onRequest: onRequest}, err
	})}
}

// Write gets one whole request from kgo: its size, then its key.
func (c *watchedConn) Write(request []byte) (int, error) {
	if !c.onRequest(kmsg.Key(binary.BigEndian.Uint16(request[4:]))) {
		c.broken.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *watchedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if c.broken.Load() {
		return 0, io.EOF
	}
	return n, err
}

func loseReplies(to kmsg.Key, lose func() bool) []kgo.Opt {
	return watchRequests(func(key kmsg.Key) bool { return key != to || !lose() })
}

// A freezer holds back all of an instance's requests, as a long pause of its process would.
type freezer struct {
	trigger atomic.Pointer[kmsg.Key]
	is      atomic.Bool
	gate    sync.RWMutex
}

func (f *freezer) freezeAt(key kmsg.Key) { f.trigger.Store(&key) }

func (f *freezer) thaw() { f.gate.Unlock() }

func (f *freezer) options() []kgo.Opt {
	return watchRequests(func(key kmsg.Key) bool {
		if trigger := f.trigger.Load(); trigger != nil && *trigger == key && f.trigger.CompareAndSwap(trigger, nil) {
			f.gate.Lock()
			f.is.Store(true)
		}
		f.gate.RLock()
		defer f.gate.RUnlock()
		return true
	})
}
