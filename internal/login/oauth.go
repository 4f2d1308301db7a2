package login

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

const (
	clientCredentials = "client_credentials"
	// tokenExchange is RFC 8693's grant, with which Iceberg's Java client renews its token.
	tokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
)

// TokenAPI serves OAuth2's token endpoint (RFC 6749) at path. A client's id and
// secret are a user's name and password.
func (s *Service) TokenAPI(path string) access.API {
	return access.API{TrailingSlash: true, Routes: []access.Route{{Pattern: "POST " + path, Needs: access.Public, Handler: http.HandlerFunc(s.serveToken)}}}
}

func (s *Service) serveToken(w http.ResponseWriter, r *http.Request) {
	answer := func(status int, body map[string]any) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
	}
	refuse := func(status int, code, description string) {
		answer(status, map[string]any{"error": code, "error_description": description})
	}

	r.Body = http.MaxBytesReader(w, r.Body, limits.TokenBytes)
	if r.ParseForm() != nil {
		refuse(http.StatusBadRequest, "invalid_request", "the body is not a form, or is past the limit TokenBytes")
		return
	}
	if grant := r.PostForm.Get("grant_type"); grant != clientCredentials && grant != tokenExchange {
		refuse(http.StatusBadRequest, "unsupported_grant_type", "the body must be a form with grant_type="+clientCredentials)
		return
	}
	switch token, err := s.grant(r); {
	case errors.Is(err, access.ErrUnavailable):
		refuse(http.StatusServiceUnavailable, "temporarily_unavailable", err.Error())
	case err != nil:
		refuse(http.StatusUnauthorized, "invalid_client", err.Error())
	default:
		answer(http.StatusOK, map[string]any{
			"access_token": token, "token_type": "bearer", "expires_in": int(limits.TokenLifetime.Seconds()),
			"issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
		})
	}
}

func (s *Service) grant(r *http.Request) (token string, err error) {
	if !s.cfg.Guard.Enforces() {
		return access.Anonymous, nil // so that a client with credentials works as one without
	}
	attempt := s.attempt(access.RemoteHost(r), "OAuth2")
	who, err := s.checkClient(r)
	if _, err := attempt.settle(r.Context(), who, err); err != nil {
		return "", err
	}
	return s.issue(who)
}

func (s *Service) checkClient(r *http.Request) (identity, error) {
	ctx, form := r.Context(), r.PostForm
	if form.Has("client_secret") {
		return s.checkPassword(ctx, form.Get("client_id"), form.Get("client_secret"))
	}
	if user, password, ok := r.BasicAuth(); ok {
		// The RFC has both percent-encoded first. Some clients do that, and some do not.
		who, err := s.checkPassword(ctx, user, password)
		if u, p := unescaped(user), unescaped(password); err != nil && (u != user || p != password) {
			return s.checkPassword(ctx, u, p)
		}
		return who, err
	}
	if form.Get("grant_type") != tokenExchange {
		return identity{}, errors.New("give a user's name and password as client_id and client_secret")
	}
	who, err := s.checkToken(ctx, form.Get("subject_token"))
	if err == nil && time.Since(who.since) > limits.TokenRenewal {
		err = errors.New("the token cannot be renewed without the client's credentials")
	}
	return who, err
}

func unescaped(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}
