// Package redis caches lookups in Redis, and mirrors topics into it. It talks to one server, not
// to a cluster.
package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// The parser's own messages quote the URL, and so the password.
var errBadAddress = errors.New("the Redis address is not valid; want HOST:PORT, or redis://[user:password@]host:port[/database] " +
	"with the password percent-encoded, or rediss:// for TLS")

var silenceLibrary = sync.OnceFunc(logging.Disable)

// A Client is a pool of connections to one server. It is safe for concurrent use.
type Client struct {
	pool              *goredis.Client
	address, password string
}

// Open checks address, which is HOST:PORT or a redis:// or rediss:// URL, and returns a pool that
// connects when it is first used. No error of this package holds the password.
//
// Open turns go-redis's log off, which is one for the whole program.
func Open(address string) (*Client, error) {
	if !strings.HasPrefix(address, "redis://") && !strings.HasPrefix(address, "rediss://") {
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(address, "@") {
			return nil, errBadAddress
		}
		address = "redis://" + address
	}
	options, err := goredis.ParseURL(address)
	// After a bare # or ?, the start of a password would be taken for the host and port.
	if _, query, _ := strings.Cut(address, "?"); err != nil || strings.Contains(address, "#") || strings.Contains(query, "@") {
		return nil, errBadAddress
	}
	silenceLibrary()
	options.ContextTimeoutEnabled, options.DisableIdentity = true, true
	options.MaxRetries, options.DialerRetries = -1, 1 // the callers have their own ways to wait
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return &Client{pool: goredis.NewClient(options), address: options.Addr, password: options.Password}, nil
}

// Close closes the pool.
func (c *Client) Close() error { return c.pool.Close() }

// Ping connects and logs in.
func (c *Client) Ping(ctx context.Context) error { return c.explain(c.pool.Ping(ctx).Err()) }

// String names the server, for logs.
func (c *Client) String() string { return "Redis at " + c.address }

// explain names the server in an error. A server may quote a command that it does not know.
func (c *Client) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case c.password != "" && strings.Contains(err.Error(), c.password):
		return fmt.Errorf("%v: %s", c, strings.ReplaceAll(err.Error(), c.password, "***"))
	}
	return fmt.Errorf("%v: %w", c, err)
}
