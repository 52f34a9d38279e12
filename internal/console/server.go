// Package console is an instance's HTTP side: probes, metrics, the console page and queries.
package console

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/millrace-go/millrace/internal/driver"
)

// A Server answers for one instance.
type Server struct {
	instance atomic.Pointer[driver.Driver]
}

// Watch makes instance the one that the server answers for.
func (s *Server) Watch(instance *driver.Driver) { s.instance.Store(instance) }

// Handler returns the endpoints.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if d := s.instance.Load(); d == nil || !d.Status().Ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	return mux
}
