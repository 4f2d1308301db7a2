package integration

import (
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/certs/certstest"
	"github.com/tarn/tarn/internal/login/logintest"
)

// guardedDev is `tarn dev --demo` with every way in: its main listener and HTTP
// have TLS, and the listener at clear has SASL alone.
type guardedDev struct {
	*h.Node
	clear        h.At
	ca           *certstest.Authority
	provider     *logintest.Provider
	certificates *certstest.Volume
	passwords    *certstest.Volume
}

func startGuardedDev(t *testing.T) *guardedDev {
	d := &guardedDev{
		clear: h.At{h.FreeAddr(t)}, ca: certstest.NewAuthority(t), provider: logintest.Start(t),
		certificates: certstest.NewVolume(t), passwords: certstest.NewVolume(t),
	}
	d.passwords.Set(map[string]string{"admin": h.Password(h.SuperUser) + "\n"})
	files := d.certificates.SetTLS(d.ca.Issue("first"))
	d.Node = h.NewDev(t, nil, append(d.provider.Flags(),
		"--demo", "--log-level=debug", "--sasl", "--superuser=admin;User:alice", "--superuser-password-file="+d.passwords.Path("admin"),
		"--tls-client-ca="+files.CA, "--tls-principal=CN", "--private-metrics", "--reauth-interval=10m", "--listener=clear=sasl_plaintext://"+d.clear[0])...)
	d.ServeTLS(files, d.ca.Client(certs.Files{}))
	d.Start()
	h.AddUser(t, d.clear, "alice")
	return d
}

func passwordMechanisms(user, password string) []sasl.Mechanism {
	auth := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), auth.AsSha256Mechanism(), auth.AsSha512Mechanism()}
}

// enter asks for something that only a user with rights gets.
func enter(t *testing.T, target h.Target, opts ...kgo.Opt) error {
	client := h.Client(t, target, append(opts, kgo.RequestRetries(0))...)
	defer client.Close()
	resp, err := kmsg.NewPtrListPartitionReassignmentsRequest().RequestWith(h.Context(t), client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// tokenFrom logs in as Iceberg's clients do.
func tokenFrom(t *testing.T, client *http.Client, node *h.Node, user string) string {
	resp, err := client.PostForm(h.CatalogURL(node)+"/v1/oauth/tokens",
		url.Values{"grant_type": {"client_credentials"}, "client_id": {user}, "client_secret": {h.Password(user)}, "scope": {"catalog"}})
	require.NoError(t, err)
	defer resp.Body.Close()
	var reply map[string]any
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&reply))
	require.Equal(t, http.StatusOK, resp.StatusCode, reply)
	return reply["access_token"].(string)
}

func statusWith(t *testing.T, client *http.Client, address, authorization string) int {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	require.NoError(t, err)
	req.Header.Set("Authorization", authorization)
	resp, err := client.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestLogins(t *testing.T) {
	t.Parallel()
	d := startGuardedDev(t)
	trusting := d.ca.Client(certs.Files{})
	web, secure := h.HTTPS(trusting), h.With(d, kgo.DialTLSConfig(trusting))
	token := tokenFrom(t, web, d.Node, "alice")

	t.Run("by every mechanism", func(t *testing.T) {
		bareTokens := kversion.Stable()
		bareTokens.SetMaxKeyVersion(kmsg.SASLHandshake.Int16(), 0)
		for _, mechanism := range append(passwordMechanisms("alice", h.Password("alice")),
			oauth.Auth{Token: token}.AsMechanism(), oauth.Auth{Token: d.provider.Token("alice", nil)}.AsMechanism()) {
			require.NoError(t, enter(t, secure, kgo.SASL(mechanism)), mechanism.Name())
			require.NoError(t, enter(t, d.clear, kgo.SASL(mechanism)), mechanism.Name())
			require.NoError(t, enter(t, d.clear, kgo.SASL(mechanism), kgo.MaxVersions(bareTokens)), mechanism.Name())
		}
		require.NoError(t, enter(t, d, kgo.DialTLSConfig(d.ca.Client(d.ca.Issue("alice")))))
		require.ErrorIs(t, enter(t, d, kgo.DialTLSConfig(d.ca.Client(d.ca.Issue("bob")))), kerr.ClusterAuthorizationFailed)
	})

	t.Run("refused", func(t *testing.T) {
		for _, mechanism := range append(passwordMechanisms("alice", "not-her-password"),
			oauth.Auth{Token: d.provider.Token("alice", map[string]any{"aud": "other"})}.AsMechanism()) {
			require.ErrorIs(t, enter(t, secure, kgo.SASL(mechanism)), kerr.SaslAuthenticationFailed, mechanism.Name())
		}
		require.Error(t, enter(t, secure))
		require.Error(t, enter(t, d.clear))

		c := converse(t, &h.Node{Addr: d.clear[0]})
		offered := c.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"}).(*kmsg.SASLHandshakeResponse)
		require.Equal(t, kerr.UnsupportedSaslMechanism.Code, offered.ErrorCode)
		require.Len(t, offered.SupportedMechanisms, 4)
		require.ErrorIs(t, binary.Read(c.conn, binary.BigEndian, new(int32)), io.EOF)

		early := converse(t, &h.Node{Addr: d.clear[0]}).ask(&kmsg.SASLAuthenticateRequest{Version: 1}).(*kmsg.SASLAuthenticateResponse)
		require.Equal(t, kerr.IllegalSaslState.Code, early.ErrorCode)
	})

	t.Run("over HTTP", func(t *testing.T) {
		basic := func(password string) string {
			r := http.Request{Header: http.Header{}}
			r.SetBasicAuth("alice", password)
			return r.Header.Get("Authorization")
		}
		holder := h.HTTPS(d.ca.Client(d.ca.Issue("alice")))
		for _, path := range []string{"/subjects", "/iceberg/v1/namespaces", "/metrics"} {
			for _, good := range []string{basic(h.Password("alice")), "Bearer " + token, "Bearer " + d.provider.Token("alice", nil)} {
				require.Equal(t, http.StatusOK, statusWith(t, web, d.URL()+path, good), path)
			}
			require.Equal(t, http.StatusOK, statusWith(t, holder, d.URL()+path, ""), path)
			require.Equal(t, http.StatusUnauthorized, statusWith(t, web, d.URL()+path, ""), path)
			require.Equal(t, http.StatusUnauthorized, statusWith(t, holder, d.URL()+path, basic("not-her-password")), path)
		}
	})

	t.Run("again", func(t *testing.T) {
		logIn := func(c dialogue, token string) *kmsg.SASLAuthenticateResponse {
			c.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"})
			return c.ask(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("n,,\x01auth=Bearer " + token + "\x01\x01")}).(*kmsg.SASLAuthenticateResponse)
		}
		var renewing, lapsing dialogue
		h.Eventually(t, "two logins before a brief token expires", func() error {
			brief := d.provider.Token("alice", map[string]any{"exp": time.Now().Unix() + 2})
			renewing, lapsing = converse(t, &h.Node{Addr: d.clear[0]}), converse(t, &h.Node{Addr: d.clear[0]})
			return h.AtLeast(min(logIn(renewing, brief).SessionLifetimeMillis, logIn(lapsing, brief).SessionLifetimeMillis), 1)
		})
		require.InDelta(t, 599_000, logIn(renewing, token).SessionLifetimeMillis, 60_000)
		h.Eventually(t, "the end of the other session", func() error {
			if _, err := lapsing.conn.Write(h.RawFrame(kmsg.ListGroups, 0)); err != nil {
				return nil
			} else if _, err := lapsing.conn.Read(make([]byte, 1000)); err != nil {
				return nil
			}
			return errors.New("it goes on")
		})
		require.Zero(t, renewing.ask(&kmsg.ListGroupsRequest{}).(*kmsg.ListGroupsResponse).ErrorCode)
	})

	t.Run("users", func(t *testing.T) { manageUsers(t, d) })

	t.Run("the demo needs no login", func(*testing.T) { d.WaitFor("table tarn.orders has") })

	t.Run("files reload", func(t *testing.T) {
		next := certstest.NewAuthority(t)
		d.certificates.SetTLS(next.Issue("second"))
		d.passwords.Set(map[string]string{"admin": "the-next-password"})
		renewed := next.Client(next.Issue("alice"))
		h.Eventually(t, "the new certificate", func() error { return enter(t, d, kgo.DialTLSConfig(renewed)) })
		require.Equal(t, http.StatusOK, statusWith(t, h.HTTPS(renewed), d.URL()+"/subjects", ""))
		outdated := next.Client(certs.Files{})
		outdated.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &d.ca.Client(d.ca.Issue("alice")).Certificates[0], nil
		}
		require.Error(t, enter(t, d, kgo.DialTLSConfig(outdated)))

		h.Eventually(t, "the new password", func() error {
			return enter(t, d.clear, kgo.SASL(passwordMechanisms(h.SuperUser, "the-next-password")[0]))
		})
		require.ErrorIs(t, enter(t, h.As(d.clear, h.SuperUser)), kerr.SaslAuthenticationFailed)
	})

	t.Run("audited", func(t *testing.T) {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "certificate", "Basic"} {
			require.Regexp(t, `"event":"login","principal":"User:alice".*"mechanism":"`+mechanism, d.Log())
			require.Regexp(t, `"event":"login-failed".*"mechanism":"`+mechanism+`","claimed":"alice"`, d.Log())
		}
		require.Regexp(t, `"event":"change","principal":"User:admin".*alice.*set SCRAM-SHA-512`, d.Log())
	})

	t.Run("no secret is written down", func(t *testing.T) {
		configs, err := h.Admin(t, h.As(d.clear, "alice")).DescribeBrokerConfigs(h.Context(t), 1)
		require.NoError(t, err)
		described, err := json.Marshal(configs)
		require.NoError(t, err)
		require.Contains(t, string(described), "SASL_SSL://"+d.Addr+",CLEAR://"+d.clear[0])
		d.Stop()
		stored, err := os.ReadFile(filepath.Join(d.DataDir, "etcd", "member", "snap", "db"))
		require.NoError(t, err)
		require.True(t, strings.Contains(string(stored), "/tarn/users/alice"))
		for _, secret := range []string{h.Password(""), "not-her-password", "the-next-password", token, "PRIVATE KEY"} {
			require.False(t, strings.Contains(d.Log()+string(described)+string(stored), secret), secret)
		}
	})
}

func manageUsers(t *testing.T, d *guardedDev) {
	ctx, admin := h.Context(t), h.Admin(t, h.As(d.clear, "alice"))
	set := func(user string, mechanism kadm.ScramMechanism, iterations int32) kadm.UpsertSCRAM {
		return kadm.UpsertSCRAM{User: user, Mechanism: mechanism, Iterations: iterations, Password: h.Password(user)}
	}
	const odd = "zoë/../x y"
	altered, err := admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "absent", Mechanism: kadm.ScramSha256}}, []kadm.UpsertSCRAM{
		set(odd, kadm.ScramSha256, 8192), set("", kadm.ScramSha256, 4096),
		set("twice", kadm.ScramSha256, 4096), set("twice", kadm.ScramSha512, 4096), set(h.SuperUser, kadm.ScramSha512, 4096),
	})
	require.NoError(t, err)
	for user, want := range map[string]error{
		odd: nil, "absent": kerr.ResourceNotFound, "twice": kerr.DuplicateResource,
		"": kerr.UnacceptableCredential, h.SuperUser: kerr.UnacceptableCredential,
	} {
		require.Contains(t, altered, user)
		require.ErrorIs(t, altered[user].Err, want, user)
	}
	for _, iterations := range []int32{4095, 16385} {
		resp, err := (&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "bob", Mechanism: 1, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)},
		}}).RequestWith(ctx, h.Client(t, h.As(d.clear, "alice")))
		require.NoError(t, err)
		require.Equal(t, kerr.UnacceptableCredential.Code, resp.Results[0].ErrorCode)
	}
	described, err := admin.DescribeUserSCRAMs(ctx)
	require.NoError(t, err)
	require.Len(t, described, 3)
	require.Equal(t, []kadm.CredInfo{{Mechanism: kadm.ScramSha256, Iterations: 8192}}, described[odd].CredInfos)

	require.ErrorIs(t, enter(t, h.As(d.clear, odd)), kerr.ClusterAuthorizationFailed, "in, with no rights")
	altered, err = admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: odd, Mechanism: kadm.ScramSha256}}, nil)
	require.NoError(t, err)
	require.NoError(t, altered.Error())
	require.ErrorIs(t, enter(t, h.As(d.clear, odd)), kerr.SaslAuthenticationFailed)
}

func TestUnsafeSecuritySettingsAreRefused(t *testing.T) {
	t.Parallel()
	files := certstest.NewAuthority(t).Issue("broker")
	for want, flags := range map[string][]string{
		"separate names with ;":       {"--sasl", "--superuser=admin,ops"},
		"while logins are off":        {"--superuser-password-file=" + files.Key},
		"add --sasl":                  {"--superuser=admin"},
		"TARN_SUPERUSER_PASSWORD":     {"--sasl", "scram-sha-512", "--superuser=admin"},
		`"KERBEROS" is not one of`:    {"--sasl=kerberos"},
		"unknown flag":                {"--superuser-password=hunter2"},
		"--oidc-audience":             {"--sasl", "--oidc-issuer=https://login.invalid"},
		"--tls-cert and --tls-key go": {"--tls-cert=" + files.Cert},
		"private key does not match":  {"--tls-cert=" + files.CA, "--tls-key=" + files.Key},
		"--tls-client-ca needs":       {"--tls-client-ca=" + files.CA},
		"listener SSL: TLS needs":     {"--listener=SSL://127.0.0.1:0"},
		"does not encrypt a folder":   {"--s3-sse=AES256"},
		"URL takes no credentials":    {"--bucket=s3://key:hunter2@streams"},
	} {
		dev := h.NewDev(t, nil, flags...)
		dev.Launch()
		require.Positive(t, dev.Wait(), flags)
		require.Contains(t, dev.Log(), want)
		require.NotContains(t, dev.Log(), "hunter2")
	}
}
