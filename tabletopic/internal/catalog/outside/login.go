package outside

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tarn/tarn/objstore"
)

// login proves to a catalog who is calling.
type login interface {
	// sign returns the secrets that the request now holds.
	sign(request *http.Request, body []byte) (secrets []string, err error)
	// renew is called when the catalog has refused the proof, and reports whether the next may be another.
	renew() bool
}

// bearer gives a token that the operator keeps current.
type bearer func() string

func (b bearer) renew() bool { return false }

func (b bearer) sign(request *http.Request, _ []byte) ([]string, error) {
	token := b()
	if scheme, rest, ok := strings.Cut(token, " "); ok && strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(rest)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	return []string{token}, nil
}

// oauth trades client credentials for tokens.
type oauth struct{ token cached[string] }

// defaultScope is what Iceberg's own clients ask for.
const defaultScope = "catalog"

func newOAuth(cfg Config, c *client) *oauth {
	tokenURL, tokens := strings.TrimSpace(cfg.TokenURL), *c.http
	if tokenURL == "" {
		// The catalog's own route may need its headers, as Polaris needs the realm.
		tokenURL, tokens.Transport = c.address+"/v1/oauth/tokens", withHeader{c.header, c.http.Transport}
	}
	o := &oauth{}
	o.token.fetch = func(ctx context.Context) (string, time.Time, error) {
		exchange := clientcredentials.Config{
			ClientID: strings.TrimSpace(cfg.ClientID), ClientSecret: cfg.ClientSecret(),
			TokenURL: tokenURL, Scopes: strings.Fields(cmp.Or(cfg.Scope, defaultScope)),
		}
		token, err := exchange.Token(context.WithValue(ctx, oauth2.HTTPClient, &tokens))
		secrets := []string{exchange.ClientSecret}
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			// Not an answer, which would pass for the catalog's word on the table.
			return "", time.Time{}, fmt.Errorf("%s refused client %s: %s", tokenURL, exchange.ClientID,
				quote(fmt.Sprint(refused.Response.StatusCode, " ", refused.ErrorCode, " ", refused.ErrorDescription), secrets))
		} else if err != nil {
			return "", time.Time{}, fmt.Errorf("ask %s for a token: %s", tokenURL, quote(withoutURL(err).Error(), secrets))
		}
		return token.AccessToken, token.Expiry, nil
	}
	return o
}

func (o *oauth) renew() bool {
	o.token.forget()
	return true
}

func (o *oauth) sign(request *http.Request, _ []byte) ([]string, error) {
	token, err := o.token.get(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return []string{token}, err
}

type withHeader struct {
	header http.Header
	next   http.RoundTripper
}

func (w withHeader) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, w.header)
	return w.next.RoundTrip(request)
}

// sigV4 signs with the AWS keys that the bucket is reached with.
type sigV4 struct {
	service, region string
	keys            func() (objstore.Keys, error)
}

func newSigV4(service, region string, s3 objstore.Config) (login, error) {
	keys, err := s3.Keys()
	if err != nil {
		return nil, fmt.Errorf("the catalog needs AWS keys: %w", err)
	}
	return &sigV4{service: service, region: region, keys: keys}, nil
}

func (s *sigV4) renew() bool { return false }

func (s *sigV4) sign(request *http.Request, body []byte) ([]string, error) {
	keys, err := s.keys()
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256(body)
	signer := sigv4.New(func(o *v4.SignerOptions) { o.AddPayloadHashHeader = true })
	// AWS quotes the whole request, session token and all, when a signature is wrong.
	return []string{keys.Secret, keys.SessionToken}, signer.SignRequest(&sigv4.SignRequestInput{
		Request: request, PayloadHash: hash[:], Service: s.service, Region: s.region,
		Credentials: credentials.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.SessionToken},
	})
}
