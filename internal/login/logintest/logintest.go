// Package logintest is an OpenID Connect provider for tests.
package logintest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
)

// Audience is that of the provider's tokens.
const Audience = "tarn"

// Provider publishes its key, and at /token gives any client a token in its own name.
type Provider struct {
	URL string
	// Down makes it answer every request with an error.
	Down atomic.Bool
	// KeyReads counts the requests for its keys.
	KeyReads atomic.Int64

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// Start serves on loopback until the test ends.
func Start(t testing.TB) *Provider {
	p := &Provider{t: t}
	p.Rotate()
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var body any
	switch path := r.URL.Path; {
	case p.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case path == "/.well-known/openid-configuration":
		body = map[string]any{"issuer": p.URL, "jwks_uri": p.URL + "/keys"}
	case path == "/keys":
		p.KeyReads.Add(1)
		body = map[string]any{"keys": []any{map[string]string{"kty": "of the future"}, p.key.Load().Public()}}
	case path == "/token":
		client, _, _ := r.BasicAuth()
		body = map[string]any{"access_token": p.Token(client, nil), "token_type": "bearer", "expires_in": 3600}
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

// Rotate replaces the key.
func (p *Provider) Rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(p.t, err)
	p.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"})
}

// Token returns a token that is good for an hour, unless changes says otherwise.
func (p *Provider) Token(user string, changes map[string]any) string {
	now := time.Now()
	claims := map[string]any{"iss": p.URL, "sub": user, "aud": Audience, "scope": "all", "iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: p.key.Load()}, nil)
	require.NoError(p.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(p.t, err)
	return token
}

// Flags make a Tarn process trust the provider.
func (p *Provider) Flags() []string {
	return []string{"--oidc-issuer=" + p.URL, "--oidc-audience=" + Audience}
}
