// Package testenv gives tests and benchmarks real servers, outages and processes.
//
// A function that needs a server skips the test unless that server's variable
// is set, so `go test ./...` passes with only Go. `make test` starts the
// servers and sets the variables; `scripts/servers.sh env` prints them.
package testenv

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"
)

const (
	kafkaVariable      = "MILLRACE_TEST_KAFKA"       // host:port, separated by commas
	mysqlVariable      = "MILLRACE_TEST_MYSQL"       // DSN of a user who may create databases named millrace_%
	mysqlAdminVariable = "MILLRACE_TEST_MYSQL_ADMIN" // DSN of a user who may do anything
	redisVariable      = "MILLRACE_TEST_REDIS"       // host:port
)

// serverTimeout bounds each piece of setup and cleanup.
const serverTimeout = 30 * time.Second

// Redis returns the address of a Redis server that all tests share.
func Redis(t testing.TB) string {
	t.Helper()
	return setting(t, redisVariable, "Redis")
}

func setting(t testing.TB, variable, server string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("needs %s: run `make test`, or set %s", server, variable)
	}
	return value
}

func uniqueName() string { return strings.ToLower(rand.Text()[:10]) }
