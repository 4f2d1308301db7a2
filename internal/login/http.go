package login

import (
	"errors"
	"net/http"
	"strings"

	"github.com/tarn/tarn/internal/access"
)

// The audit log's words for HTTP's mechanisms.
const (
	basic  = "Basic"
	bearer = "Bearer"
)

var errNoLogin = errors.New("log in with a user name and password, a bearer token or a client certificate")

// Authenticate is an access.Authenticator. An Authorization header comes before
// a client certificate, and a bad one is not passed over.
func (s *Service) Authenticate(w http.ResponseWriter, r *http.Request) (access.Caller, error) {
	// No request from the network has a caller yet.
	if own := access.From(r.Context()); own.IsPeer() {
		return own, nil
	}
	if !s.cfg.Guard.Enforces() {
		return s.cfg.Guard.Anonymously(w, r)
	}
	caller, err := s.authenticate(r)
	switch {
	case errors.Is(err, access.ErrUnavailable):
		w.Header().Set("Retry-After", "1")
	case err != nil:
		// A browser would put its own dialog over a script's sign-in form.
		if r.Header.Get("X-Requested-With") == "" {
			w.Header().Add("WWW-Authenticate", `Basic realm="Tarn", charset="UTF-8"`)
		}
		w.Header().Add("WWW-Authenticate", `Bearer realm="Tarn"`)
	}
	return caller, err
}

func (s *Service) authenticate(r *http.Request) (access.Caller, error) {
	ctx, host, header := r.Context(), access.RemoteHost(r), r.Header.Get("Authorization")
	// That is what pyiceberg sends when it has no token.
	if header == "" || header == "Bearer None" {
		if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
			return access.Caller{}, errNoLogin
		}
		return s.holder(r.TLS.PeerCertificates[0], host), nil
	}
	if token, ok := cutBearer(header); ok {
		attempt := s.attempt(host, bearer)
		who, err := s.checkToken(ctx, token)
		return attempt.settle(ctx, who, err)
	}
	attempt := s.attempt(host, basic)
	user, password, ok := r.BasicAuth()
	if !ok {
		return attempt.settle(ctx, identity{}, errors.New("the Authorization header is neither Basic nor Bearer"))
	}
	who, err := s.checkPassword(ctx, user, trimLineEnd(password))
	return attempt.settle(ctx, who, err)
}

// trimLineEnd undoes `echo user:password | base64`.
func trimLineEnd(password string) string { return strings.TrimRight(password, "\r\n") }
