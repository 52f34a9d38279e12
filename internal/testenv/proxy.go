package testenv

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy forwards TCP connections from a loopback port to a server, so that one
// test can have an outage while others keep using the server. Kafka clients go
// around it after their first request, unless their dialer is pointed at it.
type Proxy struct {
	listener net.Listener
	target   string
	workers  sync.WaitGroup

	mu     sync.Mutex
	uptime context.Context // done while the proxy is cut
	cut    context.CancelFunc
}

// NewProxy starts a proxy to target, a host:port, and stops it at cleanup.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatalf("starting a proxy to %s: %v", target, err)
	}
	p := &Proxy{listener: listener, target: target}
	p.uptime, p.cut = context.WithCancel(context.Background())
	p.workers.Go(p.accept)
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Addr returns the host:port to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every connection, and closes new ones as they arrive until
// [Proxy.Restore]. Nothing sent after it returns is forwarded. The port stays
// bound, so that nothing else can take it during the outage.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Restore ends an outage.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.uptime.Err() != nil {
		p.uptime, p.cut = context.WithCancel(context.Background())
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		uptime := p.uptime
		p.mu.Unlock()
		p.workers.Go(func() { p.forward(uptime, client) })
	}
}

func (p *Proxy) forward(uptime context.Context, client net.Conn) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(uptime, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()

	link, hangUp := context.WithCancel(uptime)
	defer hangUp()
	relay := func(to, from net.Conn) {
		defer hangUp()
		_, _ = io.Copy(gatedWriter{uptime, to}, from) // an error ends the link, as EOF does
	}
	p.workers.Go(func() { relay(server, client) })
	p.workers.Go(func() { relay(client, server) })
	<-link.Done()
}

// gatedWriter stops bytes in the moment between a cut and the closing of the connections.
type gatedWriter struct {
	uptime context.Context
	to     io.Writer
}

func (w gatedWriter) Write(b []byte) (int, error) {
	if err := w.uptime.Err(); err != nil {
		return 0, err
	}
	return w.to.Write(b)
}
