package login

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/scram"
)

// fixture is a service, its directory and its audit log.
type fixture struct {
	*Service
	t testing.TB

	mu     sync.Mutex
	users  map[string]scram.Credentials
	secret string
	audit  bytes.Buffer
}

func newFixture(t testing.TB, cfg Config) *fixture {
	f := &fixture{t: t, users: map[string]scram.Credentials{}, secret: "the secret of the cluster"}
	cfg.Guard = access.NewGuard(access.Config{Enforce: true, Audit: f})
	t.Cleanup(cfg.Guard.Close)
	f.Service = New(cfg)
	f.Follow(f)
	f.setPassword("alice", "wonder", scram.SHA256, scram.SHA512)
	return f
}

func (f *fixture) User(name string) scram.Credentials { return f.users[name] }
func (f *fixture) Secret() string                     { return f.secret }

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.audit.Write(line)
}

func (f *fixture) setPassword(user, password string, mechanisms ...scram.Mechanism) {
	for _, m := range mechanisms {
		c, err := scram.Derive(m, password, []byte(rand.Text()), 4096)
		require.NoError(f.t, err)
		f.users[user] = f.users[user].With(c)
	}
}

func (f *fixture) session() *Session {
	return &Session{service: f.Service, mechanisms: Mechanisms(), host: "127.0.0.1"}
}

// logIn runs one of franz-go's mechanisms against a session.
func logIn(s *Session, mechanism sasl.Mechanism) error {
	ctx := context.Background()
	if err := s.Handshake(mechanism.Name()); err != nil {
		return err
	}
	client, message, err := mechanism.Authenticate(ctx, "")
	for done := false; !done && err == nil; {
		if message, err = s.Step(ctx, message); err == nil {
			done, message, err = client.Challenge(message)
		}
	}
	return err
}

// who returns the user that an Authorization header proves.
func (f *fixture) who(authorization string) (string, error) {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", authorization)
	caller, err := f.Authenticate(httptest.NewRecorder(), r)
	return caller.User(), err
}
