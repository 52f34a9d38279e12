package chaos

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"
)

// A family is the messages that are held back together.
type family int

const (
	otherTalk  family = iota
	commitTalk        // part of a Kafka transaction, or anything said to MySQL or Redis
	groupTalk
	fetchTalk
)

// A message is a request, or the reply to one.
type message struct {
	request []byte
	family  family
	reply   bool
	// opens marks the request that starts a Kafka transaction.
	opens  bool
	server string
	// size is that of a reply.
	size int
}

// A protocol cuts the bytes of one connection into messages. Each method has a goroutine of its own.
type protocol interface {
	readRequest(client net.Conn) (message, error)
	readReply(server net.Conn) (message, []byte, error)
}

// A proxy gives each server behind it a loopback address.
type proxy struct {
	t       *testing.T
	speak   func(*proxy) protocol
	workers sync.WaitGroup

	mu        sync.Mutex
	addresses map[string]string // by server
	snares    []*snare
}

func newProxy(t *testing.T, speak func(*proxy) protocol) *proxy {
	p := &proxy{t: t, speak: speak, addresses: map[string]string{}}
	t.Cleanup(p.workers.Wait)
	return p
}

func (p *proxy) addressOf(server string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if address, known := p.addresses[server]; known {
		return address
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		p.t.Error(err)
		return server
	}
	context.AfterFunc(p.t.Context(), func() { listener.Close() })
	p.workers.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.workers.Go(func() { p.serve(client, server) })
		}
	})
	p.addresses[server] = listener.Addr().String()
	return p.addresses[server]
}

func (p *proxy) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer context.AfterFunc(p.t.Context(), func() { client.Close() })()
	talk := p.speak(p)
	p.workers.Go(func() {
		defer client.Close()
		for {
			m, data, err := talk.readReply(server)
			if m.reply, m.server, m.size = true, address, len(data); err != nil || !p.admit(m, client) {
				return
			}
			if _, err := client.Write(data); err != nil {
				return
			}
		}
	})
	for {
		m, err := talk.readRequest(client)
		if m.server = address; err != nil || !p.admit(m, client) {
			break
		}
		if _, err := server.Write(m.request); err != nil {
			break
		}
	}
	client.Close()
	pause(p.t.Context(), 200*time.Millisecond) // or the server might drop the last request unread
	server.Close()
}

// admit waits for the verdict of any snare that catches m.
func (p *proxy) admit(m message, client net.Conn) bool {
	p.mu.Lock()
	var holder *snare
	for _, s := range p.snares {
		if holder == nil && m.family == s.family && (len(s.clients) > 0 || s.trigger(m)) {
			if holder, s.clients = s, append(s.clients, client); len(s.clients) == 1 {
				s.caught = m
				close(s.sprung)
			}
		}
	}
	p.mu.Unlock()
	if holder == nil {
		return true
	}
	<-holder.decided
	return holder.passes
}

// A snare springs on one message, and from then on holds all of its family.
type snare struct {
	proxy   *proxy
	family  family
	trigger func(message) bool

	sprung  chan struct{}
	caught  message
	clients []net.Conn // guarded by the proxy's lock

	once    sync.Once
	decided chan struct{}
	passes  bool
}

// set lays a snare, which must be lifted.
func (p *proxy) set(f family, trigger func(message) bool) *snare {
	s := &snare{proxy: p, family: f, trigger: trigger, sprung: make(chan struct{}), decided: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.snares = append(p.snares, s)
	return s
}

// springs reports whether the snare catches something soon.
func (s *snare) springs() bool {
	select {
	case <-s.sprung:
		return true
	case <-time.After(3 * time.Second):
		return false
	}
}

func (s *snare) decide(pass bool) {
	s.once.Do(func() {
		s.passes = pass
		close(s.decided)
	})
}

// drop breaks the connection of each message that is held, or comes before the snare is lifted.
func (s *snare) drop() { s.decide(false) }

// hangUp breaks the clients' connections, while their requests can still arrive.
func (s *snare) hangUp() {
	s.proxy.mu.Lock()
	defer s.proxy.mu.Unlock()
	for _, client := range s.clients {
		client.Close()
	}
}

// remove keeps the messages that are held, but catches no more.
func (s *snare) remove() {
	s.proxy.mu.Lock()
	defer s.proxy.mu.Unlock()
	s.proxy.snares = slices.DeleteFunc(s.proxy.snares, func(other *snare) bool { return other == s })
}

// lift lets through whatever was not dropped.
func (s *snare) lift() {
	s.remove()
	s.decide(true)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
