package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/millrace-go/millrace/internal/console"
	"github.com/millrace-go/millrace/internal/driver"
)

const (
	defaultHTTP = "127.0.0.1:7480"
	httpOff     = "off"
)

type httpFlags struct {
	HTTP      string `name:"http" placeholder:"ADDR" help:"Where to serve probes, metrics, the console and queries, or off (default: 127.0.0.1:7480, or a free port if that is taken)."`
	HTTPToken string `name:"http-token" placeholder:"TOKEN" help:"What the console and queries ask for; needed beyond loopback. MILLRACE_HTTP_TOKEN_FILE names a file that holds it."`
	Advertise string `placeholder:"HOST:PORT" help:"Where the other instances reach --http, to forward queries (default: that address, or this host's own for a wildcard)."`
}

// listen returns nil for --http off.
func (f *httpFlags) listen() (listener net.Listener, err error) {
	if f.HTTP == httpOff {
		return nil, nil
	}
	if listener, err = net.Listen("tcp", cmp.Or(f.HTTP, defaultHTTP)); err != nil && f.HTTP == "" {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give a free HOST:PORT, or off", err)
	}
	return listener, nil
}

// serve starts a server that lasts until the command ends.
func (f *httpFlags) serve(env *Env) (*console.Server, error) {
	listener, err := f.listen()
	if err != nil {
		return nil, err
	}
	server, err := console.New(console.Options{Listener: listener, Advertise: f.Advertise, Token: f.HTTPToken, Log: env.Log})
	if err != nil {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
		return nil, err
	}
	env.CloseAtExit(stopper(server.Start()))
	return server, nil
}

type stopper func()

func (stop stopper) Close() error {
	stop()
	return nil
}

type healthCommand struct {
	HTTP     string `name:"http" placeholder:"ADDR" help:"The instance's --http (default: what it left in its state directory)."`
	StateDir string `placeholder:"DIR" help:"The instance's --state-dir."`
}

func (c *healthCommand) url(app string) (string, error) {
	if c.HTTP == "" {
		return driver.AdvertisedIn(driver.StateDir(c.StateDir, app))
	}
	host, port, err := net.SplitHostPort(c.HTTP)
	if err != nil {
		return "", fmt.Errorf("--http is %q; want the HOST:PORT that the instance serves on", c.HTTP)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port), nil
}

func (c *healthCommand) run(app string, env *Env) error {
	url, err := c.url(app)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(env.Context, 3*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no instance answers at %s: %w", url, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s/healthz answered %d", url, response.StatusCode)
	}
	_, err = fmt.Fprintln(env.stdout, "ok")
	return err
}
