package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/millrace-go/millrace/internal/driver"
)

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
