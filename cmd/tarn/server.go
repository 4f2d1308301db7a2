package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tarn/tarn/internal/access"
)

// serverFlags are those of every command that keeps running.
type serverFlags struct {
	httpAddr, logLevel, logFormat string
	pprof                         bool
}

func (f *serverFlags) register(flags *pflag.FlagSet, httpAddr, logLevel string) {
	flags.StringVar(&f.httpAddr, "http-addr", httpAddr, "`HOST:PORT` to serve HTTP on, with /healthz, /readyz and /metrics")
	flags.StringVar(&f.logLevel, "log-level", logLevel, "debug, info, warn or error")
	flags.StringVar(&f.logFormat, "log-format", "text", "text or json")
	flags.BoolVar(&f.pprof, "pprof", false, "serve Go's profiles at /debug/pprof/")
}

// server is what every role has: a log, metrics, and an HTTP port that answers
// from the start, while the role may still be waiting for etcd.
type server struct {
	log     *zap.Logger
	metrics *prometheus.Registry
	guard   *access.Guard
	// mux takes more routes at any time.
	mux  mux
	addr net.Addr

	http  *http.Server
	ready atomic.Pointer[func() error]
}

type mux struct{ *access.Mux }

// Handle serves a handler to any user.
func (m mux) Handle(pattern string, handler http.Handler) {
	m.Add(access.API{Routes: []access.Route{{Pattern: pattern, Needs: access.LoggedIn, Handler: handler}}})
}

func (f *serverFlags) start() (*server, error) {
	log, err := newLogger(f.logLevel, f.logFormat)
	if err != nil {
		return nil, err
	}
	listener, err := listen("http-addr", f.httpAddr)
	if err != nil {
		return nil, err
	}
	s := &server{log: log, metrics: prometheus.NewRegistry(), guard: access.NewGuard(access.Config{}), addr: listener.Addr()}
	s.setReady(func() error { return errors.New("starting") })
	s.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.mux = mux{access.NewMux(s.guard.Anonymously)}
	s.mux.Add(f.routes(s))
	s.http = &http.Server{
		Handler:           s.mux,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          zap.NewStdLog(log),
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the HTTP port has failed", zap.Error(err))
		}
	}()
	return s, nil
}

// setReady says what /readyz asks from now on.
func (s *server) setReady(check func() error) { s.ready.Store(&check) }

func (s *server) close() {
	_ = s.http.Close()
	s.guard.Close()
}

func newLogger(level, format string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(strings.ToLower(strings.TrimSpace(level)))
	if err != nil {
		return nil, fmt.Errorf("--log-level is %q: expected debug, info, warn or error", level)
	}
	cfg := zap.NewProductionEncoderConfig()
	cfg.EncodeTime, cfg.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch strings.ToLower(strings.TrimSpace(format)) {
	case "text":
		cfg.EncodeLevel, cfg.ConsoleSeparator = zapcore.CapitalLevelEncoder, " "
		encoder = zapcore.NewConsoleEncoder(cfg)
	case "json":
		encoder = zapcore.NewJSONEncoder(cfg)
	default:
		return nil, fmt.Errorf("--log-format is %q: expected text or json", format)
	}
	// A message that repeats is thinned out, so that no client can fill the log.
	core := zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), threshold)
	return zap.New(zapcore.NewSamplerWithOptions(core, time.Second, 50, 500)), nil
}
