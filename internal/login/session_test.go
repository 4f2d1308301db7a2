package login

import (
	"context"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	saslscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/scram"
)

func byPassword(actAs, user, password string) []sasl.Mechanism {
	auth := saslscram.Auth{Zid: actAs, User: user, Pass: password}
	return []sasl.Mechanism{saslplain.Auth{Zid: actAs, User: user, Pass: password}.AsMechanism(), auth.AsSha256Mechanism(), auth.AsSha512Mechanism()}
}

func TestEveryPasswordMechanismGivesTheSameAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{FixedUser: "admin", FixedPassword: func() string { return "from a file" }})
		f.setPassword("CN=zoë, x=1", "pä ss,=", scram.SHA256, scram.SHA512)
		f.setPassword("admin", "stored", scram.SHA256, scram.SHA512)
		for _, c := range []struct {
			actAs, user, password string
			want                  error
		}{
			{"", "alice", "wonder", nil},
			{"alice", "alice", "wonder", nil},
			{"", "CN=zoë, x=1", "pä ss,=", nil},
			{"", "admin", "from a file", nil},
			{"", "admin", "stored", errBadCredentials},
			{"", "alice", "wander", errBadCredentials},
			{"", "Alice", "wonder", errBadCredentials},
			{"admin", "alice", "wonder", scram.ErrOtherUser},
		} {
			for _, mechanism := range byPassword(c.actAs, c.user, c.password) {
				s := f.session()
				require.Equal(t, c.want, logIn(s, mechanism), "%s: %v", mechanism.Name(), c)
				caller, err := s.Caller("Fetch")
				if require.Equal(t, c.want == nil, err == nil); err == nil {
					require.Equal(t, c.user, caller.User())
				}
			}
		}
		log := f.audit.String()
		require.Contains(t, log, `"event":"login","principal":"User:alice","host":"127.0.0.1","mechanism":"SCRAM-SHA-512"`)
		require.Contains(t, log, `"mechanism":"PLAIN","claimed":"alice","detail":"wrong password"`)
		require.Contains(t, log, `"mechanism":"SCRAM-SHA-256","claimed":"Alice","detail":"no such user"`)
		require.NotRegexp(t, "wonder|wander|from a file", log)
	})
}

func TestAnUnknownUserHasASteadySalt(t *testing.T) {
	salt := func(user string) string {
		s := newFixture(t, Config{}).session()
		require.NoError(t, s.Handshake("SCRAM-SHA-256"))
		challenge, err := s.Step(t.Context(), []byte("n,,n="+user+",r=x"))
		require.NoError(t, err)
		return regexp.MustCompile(",s=.*").FindString(string(challenge))
	}
	first := salt("nobody")
	require.Equal(t, first, salt("nobody"))
	require.NotEqual(t, first, salt("no one"))
}

func TestASessionEndsUnlessItsUserLogsInAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{SessionLifetime: time.Minute})
		f.setPassword("bob", "builder", scram.SHA256)
		alice, bob := byPassword("", "alice", "wonder"), byPassword("", "bob", "builder")
		loggedIn := func() *Session {
			s := f.session()
			require.NoError(t, logIn(s, alice[1]))
			return s
		}
		refused := func(s *Session, reason string) {
			_, err := s.Caller("Fetch")
			require.ErrorContains(t, err, reason)
		}

		s := loggedIn()
		require.Equal(t, time.Minute, s.Lifetime())
		time.Sleep(time.Minute + time.Second)
		refused(s, "expired")
		require.NoError(t, logIn(s, alice[1]))
		_, err := s.Caller("Fetch")
		require.NoError(t, err)

		require.ErrorContains(t, logIn(s, bob[1]), "cannot change its user")
		refused(s, "not logged in")
		require.ErrorIs(t, logIn(loggedIn(), alice[0]), ErrMechanism)

		s = loggedIn()
		delete(f.users, "alice")
		refused(s, "deleted")
	})
}

func TestATokensSessionEndsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{SessionLifetime: 2 * time.Hour})
		token := oauth.Auth{Token: f.token("alice", "wonder"), Extensions: map[string]string{"logicalCluster": "x"}}.AsMechanism()
		time.Sleep(time.Minute)
		s := f.session()
		require.NoError(t, logIn(s, token))
		require.Equal(t, 59*time.Minute, s.Lifetime())
		time.Sleep(time.Hour)
		require.EqualError(t, logIn(s, token), "invalid_token: the token has expired")
	})
}

func TestLoginsWaitForTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.secret = ""
		for _, mechanism := range byPassword("", "alice", "wonder") {
			require.ErrorIs(t, logIn(f.session(), mechanism), access.ErrUnavailable)
		}
		_, err := f.PeerTLS()
		require.ErrorIs(t, err, access.ErrUnavailable)
	})
}

// FuzzFirstMessage reads its input as each mechanism's, and as a key set.
func FuzzFirstMessage(f *testing.F) {
	fix := newFixture(f, Config{})
	ctx, cancel := context.WithCancel(f.Context())
	cancel() // so that nothing waits
	for _, seed := range []string{
		"\x00alice\x00wander", "n,a=alice,n=alice,r=x", `{"keys":[{"kty":"OKP","crv":"Ed25519","x":"AA"}]}`,
		"n,,\x01auth=Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZG1pbiIsImV4cCI6OTk5OTk5OTk5OX0.\x01\x01",
		"n,,\x01k=v\x01auth=bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.AAAA\x01\x01",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		for _, mechanism := range Mechanisms() {
			out := fix.firstStep(mechanism)(ctx, message)
			require.True(t, out.err != nil || out.next != nil, "%s let %q in", mechanism, out.who.user)
		}
		keys, _ := parseKeys([]byte(message))
		for _, key := range keys {
			require.True(t, key.IsPublic())
		}
	})
}
