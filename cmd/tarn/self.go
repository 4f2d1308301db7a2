package main

import (
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/tarn/tarn/internal/access"
)

// url returns where a client on this machine reaches the HTTP port.
func (s *server) url() string {
	addr := *s.addr.(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.tls != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// client returns a client of this process's routes, which may do everything.
func (s *server) client() *http.Client { return &http.Client{Transport: inProcess{s}} }

// inProcess skips the network, and with it certificates and logins.
type inProcess struct{ *server }

func (p inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	p.mux.ServeHTTP(reply, req.WithContext(access.With(req.Context(), p.guard.Peer("127.0.0.1"))))
	return reply.Result(), nil
}
