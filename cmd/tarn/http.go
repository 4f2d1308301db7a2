package main

import (
	"errors"
	"net"
	"net/http"

	"go.uber.org/zap"

	"github.com/tarn/tarn/cmd/tarn/internal/seats"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

// serveHTTP starts the HTTP port, with its first routes.
func (s *server) serveHTTP(listener net.Listener, first access.API) {
	s.http = &http.Server{
		MaxHeaderBytes:    limits.HTTPHeaderBytes,
		ReadHeaderTimeout: limits.HTTPHeaderTransfer,
		ReadTimeout:       limits.HTTPRequestTransfer,
		IdleTimeout:       limits.HTTPIdle,
		ErrorLog:          zap.NewStdLog(s.log),
	}
	conns := seats.Bound(s.http, limits.HTTPConnections, func() {
		s.log.Warn("closing an HTTP connection: the limit HTTPConnections is reached", zap.Int("limit", limits.HTTPConnections))
	})
	s.mux = access.NewMux(func(w http.ResponseWriter, r *http.Request) (access.Caller, error) {
		caller, err := s.logins.Authenticate(w, r)
		if err == nil {
			conns.Keep(r)
		}
		return caller, err
	})
	s.mux.Add(first)
	s.http.Handler = s.mux
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the HTTP port has failed", zap.Error(err))
		}
	}()
}
