package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/millrace-go/millrace/internal/driver"
)

// contentPolicy lets the page load only its own files, and turn no string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const noToken = "the console and queries show data, so beyond loopback they need a token; start the service with --http-token"

// guard covers every endpoint. On loopback, a foreign Host is a web page that has pointed its
// own name at this machine in order to read the answers.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		host := (&url.URL{Host: r.Host}).Hostname()
		if s.loopback && !isLoopback(host) && !strings.EqualFold(host, s.advertised.Hostname()) {
			http.Error(w, "the Host header is not this machine's; use localhost or 127.0.0.1, or name the host with --advertise", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// A dataHandler shows records or state. It returns an error instead of writing one.
type dataHandler func(http.ResponseWriter, *http.Request, *driver.Driver) error

func (s *Server) guardData(serve dataHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch instance := s.instance.Load(); {
		case s.token == "" && !s.loopback:
			http.Error(w, noToken, http.StatusForbidden)
		case s.token != "" && !s.hasToken(r):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the token is missing or wrong; send that of --http-token as Authorization: Bearer TOKEN", http.StatusUnauthorized)
		case instance == nil:
			http.Error(w, "the instance is starting", http.StatusServiceUnavailable)
		default:
			if err := serve(w, r, instance); err != nil {
				http.Error(w, err.Error(), statusOf(err))
			}
		}
	})
}

// hasToken compares hashes, so that the time taken says nothing of the length either.
func (s *Server) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(s.token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// A badRequest is the caller's mistake.
type badRequest struct{ error }

var errNoKey = errors.New("the table has no such key")

func statusOf(err error) int {
	_, bad := errors.AsType[badRequest](err)
	switch {
	case bad:
		return http.StatusBadRequest
	case errors.Is(err, driver.ErrNoTable), errors.Is(err, errNoKey):
		return http.StatusNotFound
	case errors.Is(err, driver.ErrUnavailable):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
