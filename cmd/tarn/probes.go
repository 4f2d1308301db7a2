package main

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tarn/tarn/internal/access"
)

// routes returns what every role serves about itself.
func (f *serverFlags) routes(s *server) (api access.API) {
	add := func(pattern string, needs access.Need, handler http.HandlerFunc) {
		api.Routes = append(api.Routes, access.Route{Pattern: pattern, Needs: needs, Handler: handler})
	}
	scrapers := access.Public
	if f.logins.privateMetrics {
		scrapers = access.OnCluster(access.Describe)
	}
	add("GET /metrics", scrapers, promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}).ServeHTTP)
	add("GET /healthz", access.Public, func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	add("GET /readyz", access.Public, func(w http.ResponseWriter, _ *http.Request) {
		if err := (*s.ready.Load())(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	if f.pprof {
		// Whoever may alter the cluster may also give themselves every other right.
		admins := access.OnCluster(access.Alter)
		add("GET /debug/pprof/", admins, pprof.Index)
		add("GET /debug/pprof/profile", admins, pprof.Profile)
		add("GET /debug/pprof/trace", admins, pprof.Trace)
		add("GET /debug/routes", admins, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintln(w, strings.Join(s.mux.Patterns(), "\n"))
		})
	}
	return api
}
