package service

import (
	"cmp"
	"errors"
	"fmt"
	"net"

	"github.com/millrace-go/millrace/internal/console"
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
