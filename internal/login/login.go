// Package login establishes who a caller is, on the Kafka ports and over HTTP
// alike. What a caller may then do is package access's matter.
//
// There are three kinds of proof, and one set of names:
//
//	a password       SCRAM, PLAIN, Basic; checked against salted credentials
//	a token          OAUTHBEARER, Bearer; signed by an OIDC issuer or by this cluster
//	a certificate    TLS; signed by the authority for clients
//
// Brokers prove to each other that they know the cluster's secret (peer.go).
package login

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

// Config sets up a Service. Only Guard must be set.
type Config struct {
	Guard *access.Guard
	// FixedUser has the password that FixedPassword gives, and no stored one.
	FixedUser     string
	FixedPassword func() string
	// Issuer signs tokens, beside this cluster.
	Issuer *Issuer
	// UnsignedTokens believes any token that has no signature.
	UnsignedTokens bool
	// CommonNames names the holder of a certificate by its CN, not its whole subject.
	CommonNames bool
	// SessionLifetime, if not 0, is how often a SASL client must log in again.
	SessionLifetime time.Duration
	Registerer      prometheus.Registerer
}

// Directory is what the cluster has stored.
type Directory interface {
	// User returns a user's credentials, if any.
	User(name string) scram.Credentials
	// Secret returns the random text that all the cluster's processes share, or "".
	Secret() string
}

// Service checks logins.
type Service struct {
	cfg       Config
	directory atomic.Pointer[Directory]
	derived   atomic.Pointer[keys]
	fixed     atomic.Pointer[fixedCredentials]
	passwords *passwords
	failures  prometheus.Counter
}

// New returns a service that can check only certificates until Follow.
func New(cfg Config) *Service {
	return &Service{cfg: cfg, passwords: newPasswords(), failures: promauto.With(cfg.Registerer).NewCounter(prometheus.CounterOpts{
		Name: "tarn_login_failures_total", Help: "Logins that were refused, on any port. The audit log says whose, and why.",
	})}
}

// Follow gives the service the cluster's users.
func (s *Service) Follow(d Directory) { s.directory.Store(&d) }

// identity is the outcome of a check. After a failed one, user is only a claim.
type identity struct {
	user string
	// expires is zero for a proof that does not.
	expires time.Time
	// since is when the user gave the password behind this proof, or zero if
	// the cluster's own credentials have no part in it.
	since time.Time
	// credentials are those that the password or token was checked against.
	credentials scram.Credentials
}

// The reasons that a client is not told, or it could learn which users exist.
var (
	errNoUser        = errors.New("no such user")
	errNoCredential  = errors.New("the user has no credential for this mechanism")
	errWrongPassword = scram.ErrWrongProof

	errBadCredentials = errors.New("invalid user name or password")
)

func unavailable(why string) error { return fmt.Errorf("%w: %s", access.ErrUnavailable, why) }

func (s *Service) failed(host, mechanism, claimed, reason string) {
	s.failures.Inc()
	s.cfg.Guard.LoginFailed(host, mechanism, claimed, reason)
}

// attempt is one try at logging in.
type attempt struct {
	*Service
	host, mechanism string
	began           time.Time
}

func (s *Service) attempt(host, mechanism string) attempt {
	return attempt{s, host, mechanism, time.Now()}
}

// settle audits a check's outcome, and returns the caller or what to tell the client.
func (a attempt) settle(ctx context.Context, who identity, err error) (access.Caller, error) {
	if err == nil {
		caller := a.cfg.Guard.Caller(who.user, a.host)
		caller.LoggedIn(a.mechanism)
		return caller, nil
	}
	a.failed(a.host, a.mechanism, who.user, err.Error())
	// The delay slows a client that retries at once, and hides which check failed.
	pause(ctx, limits.FailedLoginDelay-time.Since(a.began))
	if errors.Is(err, errNoUser) || errors.Is(err, errNoCredential) || errors.Is(err, errWrongPassword) {
		err = errBadCredentials
	}
	return access.Caller{}, err
}

// pause reports whether it lasted, which it does unless ctx ends.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
