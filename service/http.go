package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/millrace-go/millrace/internal/console"
	"github.com/millrace-go/millrace/internal/driver"
)

const (
	defaultHTTP = "127.0.0.1:7480"
	httpOff     = "off"
)

type httpFlags struct {
	HTTP string `name:"http" placeholder:"ADDR" help:"Where to serve probes, metrics, the console and queries, or off (default: 127.0.0.1:7480, or a free port if that is taken)."`
}

// An httpServer serves an instance. A nil one stands for --http off.
type httpServer struct {
	console *console.Server
	server  *http.Server
	url     string
}

func (f *httpFlags) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", cmp.Or(f.HTTP, defaultHTTP))
	if err != nil && f.HTTP == "" {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give a free HOST:PORT, or off", err)
	}
	return listener, nil
}

// serve starts a server that lasts until the program ends.
func (f *httpFlags) serve(env *Env) (*httpServer, error) {
	if f.HTTP == httpOff {
		return nil, nil
	}
	listener, err := f.listen()
	if err != nil {
		return nil, err
	}
	s := &httpServer{console: new(console.Server), url: "http://" + listener.Addr().String()}
	s.server = &http.Server{Handler: s.console.Handler(), ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: time.Minute}
	go func() {
		if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			env.Log.Error("HTTP has stopped", zap.Error(err))
		}
	}()
	env.CloseAtExit(s.server)
	env.Log.Info("serving HTTP", zap.String("url", s.url))
	return s, nil
}

func (s *httpServer) watch(instance *driver.Driver) {
	if s != nil {
		s.console.Watch(instance)
	}
}

type healthCommand struct {
	Listen httpFlags `embed:""`
}

func (c *healthCommand) run(env *Env) error {
	address := cmp.Or(c.Listen.HTTP, defaultHTTP)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("--http is %q; want the HOST:PORT that the instance serves on", address)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	ctx, cancel := context.WithTimeout(env.Context, 3*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no instance answers: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // the status decides
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("unhealthy: %s", strings.TrimSpace(string(body)))
	}
	_, err = fmt.Fprintln(env.stdout, "ok")
	return err
}
