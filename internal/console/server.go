// Package console is an instance's HTTP side: probes, metrics, the console page and queries.
// All of it reads the driver's status when asked, and costs nothing for each record.
package console

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/driver"
)

//go:embed assets
var assets embed.FS

// Options say how an instance is reached.
type Options struct {
	// Listener is nil for an instance that serves no HTTP. It can still query the others.
	Listener net.Listener
	// Advertise is the HOST:PORT or URL at which the other instances reach Listener.
	Advertise string
	Token     string
	Log       *zap.Logger
}

// A Server answers for one instance.
type Server struct {
	token string
	// loopback says that only this host can reach the listener.
	loopback   bool
	advertised *url.URL // nil without a listener
	listener   net.Listener
	log        *zap.Logger
	peers      *http.Transport

	instance atomic.Pointer[driver.Driver]
	history  history
}

// New checks the options. The server needs [Server.Watch] before it has anything to say.
func New(options Options) (*Server, error) {
	s := &Server{
		token: options.Token, listener: options.Listener, log: cmp.Or(options.Log, zap.NewNop()),
		// Neither a proxy nor a redirect may take the token anywhere but where the group said.
		peers: &http.Transport{DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, MaxIdleConnsPerHost: 16, IdleConnTimeout: idleTimeout / 2},
	}
	if strings.ContainsFunc(s.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("--http-token has a space, or a character that is not ASCII; use one such as `openssl rand -hex 32` prints")
	}
	if s.listener == nil {
		return s, nil
	}
	address, ok := s.listener.Addr().(*net.TCPAddr)
	if !ok {
		return nil, fmt.Errorf("the listener is on %s; want TCP", s.listener.Addr().Network())
	}
	var err error
	s.loopback = address.IP.IsLoopback()
	s.advertised, err = parseAdvertised(cmp.Or(options.Advertise, reachable(address)))
	return s, err
}

// reachable turns a wildcard into the host's first address that others can route to.
func reachable(listening *net.TCPAddr) string {
	if !listening.IP.IsUnspecified() {
		return listening.String()
	}
	var own []net.IP
	addresses, _ := net.InterfaceAddrs() // loopback is the answer to that, too
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			own = append(own, network.IP)
		}
	}
	best := net.IPv4(127, 0, 0, 1)
	if len(own) > 0 {
		best = own[max(slices.IndexFunc(own, func(ip net.IP) bool { return ip.To4() != nil }), 0)]
	}
	return net.JoinHostPort(best.String(), strconv.Itoa(listening.Port))
}

func parseAdvertised(text string) (*url.URL, error) {
	whole := text
	if !strings.Contains(text, "://") {
		whole = "http://" + text
	}
	u, err := url.Parse(whole)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() == "" ||
		net.ParseIP(u.Hostname()).IsUnspecified() || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil, fmt.Errorf("--advertise is %q; want the HOST:PORT, or https://HOST:PORT, at which other instances reach this one", text)
	}
	return u, nil
}

// URL is where the server says that it is, or empty without a listener.
func (s *Server) URL() string {
	if s.advertised == nil {
		return ""
	}
	return s.advertised.String()
}

// Watch makes instance, which must not be running yet, the one that the server answers for.
func (s *Server) Watch(instance *driver.Driver) {
	instance.Advertise(s.URL())
	s.instance.Store(instance)
}

const idleTimeout = time.Minute

// Start serves until stop is called, which closes the listener.
func (s *Server) Start() (stop func()) {
	if s.listener == nil {
		return s.peers.CloseIdleConnections
	}
	server := &http.Server{
		Handler: s.handler(), ErrorLog: zap.NewStdLog(s.log), MaxHeaderBytes: 256 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 15 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: idleTimeout,
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.recordHistory(ctx) })
	running.Go(func() {
		if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("HTTP has stopped", zap.Error(err))
		}
	})
	if !s.loopback && s.token == "" {
		s.log.Warn(noToken)
	}
	return func() {
		cancel()
		_ = server.Close() // only the listener can fail to close
		running.Wait()
		s.peers.CloseIdleConnections()
	}
}

func (s *Server) handler() http.Handler {
	page, _ := fs.Sub(assets, "assets") // the name is valid
	files, mux := http.FileServerFS(page), http.NewServeMux()
	mux.Handle("GET /{$}", files)
	mux.Handle("GET /assets/{file}", http.StripPrefix("/assets", files))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", s.metricsHandler())
	for pattern, serve := range map[string]dataHandler{
		"GET /api/status":                   s.serveStatus,
		"GET /api/state":                    serveTables,
		"GET /api/state/{operator}/{table}": s.serveQuery,
		"POST " + peerPath:                  servePeer,
	} {
		mux.Handle(pattern, s.guardData(serve))
	}
	return s.guard(http.NewCrossOriginProtection().Handler(mux))
}

// serveReadiness is open to all, so it gives no cause that could quote a record.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	var status driver.Status
	if instance := s.instance.Load(); instance != nil {
		status = instance.Status()
	}
	if !status.Ready() {
		http.Error(w, "not ready: "+whyNotReady(status), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ready")
}

func writeJSON[T any](w http.ResponseWriter, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // the caller has gone
	return nil
}
