package login

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/reload"
)

const (
	// keysLifetime is how long a key that the issuer has withdrawn may go on working.
	keysLifetime = 5 * time.Minute
	// fetchGap keeps strangers from making a broker flood the issuer.
	fetchGap     = 2 * time.Second
	fetchTimeout = 10 * time.Second
)

// IssuerConfig describes an OpenID Connect provider.
type IssuerConfig struct {
	// URL is what its tokens have as "iss".
	URL string
	// Audience is what they must have in "aud".
	Audience string
	// Claim holds the user's name.
	Claim string
	// Keys is the URL or file of its key set. By default the issuer is asked where that is.
	Keys   string
	Logger *zap.Logger
}

// Issuer checks the tokens of an OpenID Connect provider. It asks for the keys
// at first use, when they are old, and when a token names one that is new to
// it. While the provider is down, the keys that it has go on working.
type Issuer struct {
	cfg  IssuerConfig
	load func(context.Context) ([]jose.JSONWebKey, error)

	mu      sync.Mutex
	keys    []jose.JSONWebKey
	fetched time.Time // when the last fetch began
	failure error     // of that fetch
	// next is closed when the fetch that has not yet begun ends. It is nil if none is due.
	next chan struct{}
	// fetching keeps the results of fetches in order.
	fetching sync.Mutex
}

// NewIssuer makes no request.
func NewIssuer(cfg IssuerConfig) (*Issuer, error) {
	cfg.URL = strings.TrimRight(cfg.URL, "/")
	i := &Issuer{cfg: cfg}
	i.load = i.download
	if cfg.Keys == "" && !isWebURL(cfg.URL) {
		return nil, errors.New("the issuer must be a URL such as https://login.example.com/realms/main")
	}
	if cfg.Keys != "" && !isWebURL(cfg.Keys) {
		file, err := reload.Open(cfg.Logger, func(contents [][]byte) ([]jose.JSONWebKey, error) { return parseKeys(contents[0]) }, cfg.Keys)
		if err != nil {
			return nil, err
		}
		i.load = func(context.Context) ([]jose.JSONWebKey, error) { return file.Get(), nil }
	}
	return i, nil
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
}

func (i *Issuer) check(ctx context.Context, token *jwt.JSONWebToken) (identity, error) {
	var (
		claims jwt.Claims
		all    map[string]any
	)
	signed := func(keys []jose.JSONWebKey) bool {
		return slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
			return fits(key, token.Headers[0]) && token.Claims(key, &claims, &all) == nil
		})
	}
	if !signed(i.current()) {
		keys, err := i.fresh(ctx)
		if err != nil {
			return identity{}, unavailable("the OIDC issuer's keys cannot be read")
		} else if !signed(keys) {
			return identity{}, errSignature
		}
	}
	user, _ := all[i.cfg.Claim].(string)
	who, err := current(user, claims)
	switch {
	case strings.TrimRight(claims.Issuer, "/") != i.cfg.URL:
		err = fmt.Errorf("the token is from the issuer %.200q, not %q", claims.Issuer, i.cfg.URL)
	case !claims.Audience.Contains(i.cfg.Audience):
		err = fmt.Errorf("the token is not for the audience %q", i.cfg.Audience)
	case i.cfg.Claim == "email" && all["email_verified"] == false:
		err = errors.New("the issuer has not verified the token's email address")
	case user == "":
		err = fmt.Errorf("the token has no text in its claim %q", i.cfg.Claim)
	}
	return who, err
}

func fits(key jose.JSONWebKey, header jose.Header) bool {
	return (header.KeyID == "" || header.KeyID == key.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm)
}

// current returns the keys without waiting.
func (i *Issuer) current() []jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.keys) > 0 && time.Since(i.fetched) > keysLifetime {
		i.schedule()
	}
	return i.keys
}

// fresh returns the outcome of a fetch that began after the call, so that a
// token is never refused only because its key is new.
func (i *Issuer) fresh(ctx context.Context) ([]jose.JSONWebKey, error) {
	i.mu.Lock()
	done := i.schedule()
	i.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys, i.failure
}

func (i *Issuer) schedule() <-chan struct{} {
	if i.next == nil {
		i.next = make(chan struct{})
		time.AfterFunc(time.Until(i.fetched.Add(fetchGap)), i.fetch)
	}
	return i.next
}

func (i *Issuer) fetch() {
	i.fetching.Lock()
	defer i.fetching.Unlock()
	i.mu.Lock()
	defer close(i.next)
	i.next, i.fetched = nil, time.Now()
	i.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	keys, err := i.load(ctx)
	if err != nil {
		i.cfg.Logger.Warn("cannot read the OIDC issuer's keys", zap.Error(err))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.failure = err; err == nil {
		i.keys = keys
	}
}

func (i *Issuer) download(ctx context.Context) ([]jose.JSONWebKey, error) {
	var discovered struct {
		Keys string `json:"jwks_uri"`
	}
	if i.cfg.Keys == "" {
		document, err := get(ctx, i.cfg.URL+"/.well-known/openid-configuration")
		if err != nil {
			return nil, err
		}
		if json.Unmarshal(document, &discovered) != nil || !isWebURL(discovered.Keys) {
			return nil, errors.New("its openid-configuration has no jwks_uri")
		}
	}
	document, err := get(ctx, cmp.Or(i.cfg.Keys, discovered.Keys))
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}

func get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", req.URL.Redacted(), resp.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, limits.CredentialFileBytes))
}

// parseKeys passes over the keys that it cannot use, as RFC 7517 asks.
func parseKeys(document []byte) (keys []jose.JSONWebKey, _ error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(document, &set) != nil {
		return nil, errors.New("not a JSON Web Key Set")
	}
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("the key set has no public key for signatures")
	}
	return keys, nil
}
