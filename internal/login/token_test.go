package login

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/login/logintest"
	"github.com/tarn/tarn/internal/scram"
)

func basicHeader(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// ask returns the token endpoint's status, and its token or error.
func (f *fixture) ask(authorization string, form url.Values) (int, string) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", authorization)
	w := httptest.NewRecorder()
	f.serveToken(w, r)
	var reply struct {
		Token string `json:"access_token"`
		Error string
	}
	require.NoError(f.t, json.Unmarshal(w.Body.Bytes(), &reply))
	return w.Code, reply.Token + reply.Error
}

func (f *fixture) token(user, password string) string {
	status, token := f.ask("", url.Values{"grant_type": {clientCredentials}, "client_id": {user}, "client_secret": {password}})
	require.Equal(f.t, http.StatusOK, status, token)
	return token
}

func TestTheTokenEndpointTakesCredentialsAsClientsSendThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.setPassword("a@b", "1+1%21", scram.SHA512)
		grant := url.Values{"grant_type": {clientCredentials}}
		for _, header := range []string{basicHeader("a@b", "1+1%21"), basicHeader("a%40b", "1%2B1%2521")} {
			_, token := f.ask(header, grant)
			user, err := f.who("bearer  " + token)
			require.NoError(t, err)
			require.Equal(t, "a@b", user)
		}
		for _, header := range []string{"", basicHeader("a@b", "1"), "Bearer " + f.token("alice", "wonder")} {
			status, problem := f.ask(header, grant)
			require.Equal(t, http.StatusUnauthorized, status)
			require.Equal(t, "invalid_client", problem)
		}
		_, problem := f.ask(basicHeader("alice", "wonder"), url.Values{"grant_type": {"password"}})
		require.Equal(t, "unsupported_grant_type", problem)
		_, problem = f.ask("", url.Values{"client_id": {strings.Repeat("x", limits.TokenBytes)}})
		require.Equal(t, "invalid_request", problem)
	})
}

func TestATokenEndsWithItsPasswordUserOrSecret(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"password": func(f *fixture) { f.setPassword("alice", "another", scram.SHA512) },
		"user":     func(f *fixture) { delete(f.users, "alice") },
		"secret":   func(f *fixture) { f.secret = "another secret of the cluster" },
		"time":     func(*fixture) { time.Sleep(limits.TokenLifetime) },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, Config{})
			token := f.token("alice", "wonder")
			_, err := f.who("Bearer " + token)
			require.NoError(t, err)
			change(f)
			_, err = f.who("Bearer " + token)
			require.Error(t, err, name)
			require.NotContains(t, f.audit.String(), token[strings.LastIndex(token, "."):])
		})
	}
}

func TestATokenIsRenewedOnlyForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t, Config{}), time.Now()
		exchange := func(header, token string) (int, string) {
			return f.ask(header, url.Values{"grant_type": {tokenExchange}, "subject_token": {token}})
		}
		for status, token := http.StatusOK, f.token("alice", "wonder"); status == http.StatusOK; status, token = exchange("Bearer "+token, token) {
			require.LessOrEqual(t, time.Since(began), limits.TokenRenewal)
			time.Sleep(50 * time.Minute)
		}
		require.Greater(t, time.Since(began), limits.TokenRenewal)
		status, _ := exchange(basicHeader("alice", "wonder"), "expired")
		require.Equal(t, http.StatusOK, status)
	})
}

func issuerOf(t *testing.T, provider *logintest.Provider, claim string) *Issuer {
	issuer, err := NewIssuer(IssuerConfig{URL: provider.URL + "/", Audience: logintest.Audience, Claim: claim, Logger: zap.NewNop()})
	require.NoError(t, err)
	return issuer
}

func TestAnIssuersTokenMustBeForUsAndCurrent(t *testing.T) {
	provider := logintest.Start(t)
	f := newFixture(t, Config{Issuer: issuerOf(t, provider, "email")})
	for want, claims := range map[string]map[string]any{
		"":              {"aud": []string{"account", logintest.Audience}, "nbf": time.Now().Add(10 * time.Second).Unix()},
		"audience":      {"aud": "account"},
		"from the":      {"iss": "https://other.example"},
		"expired":       {"exp": time.Now().Unix() - 1},
		"not verified":  {"email_verified": false},
		"no expiry":     {"exp": nil},
		"not valid yet": {"nbf": time.Now().Add(time.Hour).Unix()},
		`claim "email"`: {"email": 7},
	} {
		if claims["email"] == nil {
			claims["email"] = "zoe@example.com"
		}
		who, err := f.checkToken(t.Context(), provider.Token("1234", claims))
		if want != "" {
			require.ErrorContains(t, err, want)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, "zoe@example.com", who.user)
	}
	require.EqualValues(t, 1, provider.KeyReads.Load())

	token := provider.Token("", map[string]any{"email": "admin"})
	status, _ := f.ask("", url.Values{"grant_type": {tokenExchange}, "subject_token": {token}})
	require.Equal(t, http.StatusUnauthorized, status, "it would outlive the issuer's word")
	for _, algorithm := range []string{"none", "HS256"} {
		header := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"` + algorithm + `"}`))
		_, err := f.checkToken(t.Context(), header+"."+strings.Split(token, ".")[1]+".")
		require.ErrorIs(t, err, errSignature)
	}
}

func TestAnIssuersKeysAreFollowedThroughRotationAndOutage(t *testing.T) {
	provider := logintest.Start(t)
	forever := map[string]any{"exp": time.Now().Add(time.Hour).Unix()}
	published := func() []jose.JSONWebKey {
		keys, err := issuerOf(t, provider, "sub").download(t.Context())
		require.NoError(t, err)
		return keys
	}
	oldToken, oldKeys := provider.Token("zoe", forever), published()
	provider.Rotate()
	newToken, newKeys := provider.Token("zoe", forever), published()

	synctest.Test(t, func(t *testing.T) {
		issuer := issuerOf(t, provider, "sub")
		keys, down, fetches := oldKeys, error(nil), 0
		issuer.load = func(context.Context) ([]jose.JSONWebKey, error) { fetches++; return keys, down }
		f := newFixture(t, Config{Issuer: issuer})
		check := func(token string) error {
			_, err := f.checkToken(t.Context(), token)
			return err
		}
		require.NoError(t, check(oldToken))

		var crowd sync.WaitGroup
		for range 100 {
			crowd.Go(func() { assert.ErrorIs(t, check(newToken), errSignature) })
		}
		crowd.Wait()
		require.Equal(t, 2, fetches)

		down = errors.New("down")
		time.Sleep(time.Hour)
		require.NoError(t, check(oldToken))
		require.ErrorIs(t, check(newToken), access.ErrUnavailable)

		keys, down = newKeys, nil
		require.NoError(t, check(newToken), "however soon after the last fetch")

		keys = oldKeys
		time.Sleep(keysLifetime + time.Second)
		require.NoError(t, check(newToken))
		synctest.Wait()
		require.ErrorIs(t, check(newToken), errSignature, "a withdrawn key")
	})
}
