//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/certs/certstest"
	"github.com/tarn/tarn/internal/login/logintest"
)

// ways is a `tarn dev` with a listener of each guarded kind. Its main one is SASL_SSL.
type ways struct {
	*h.Node
	saslPlaintext, ssl string
	provider           *logintest.Provider
	alice              certs.Files
}

func TestOtherPeoplesClientsLogIn(t *testing.T) {
	t.Parallel()
	ca := certstest.NewAuthority(t)
	w := ways{saslPlaintext: h.FreeAddr(t), ssl: h.FreeAddr(t), provider: logintest.Start(t), alice: ca.Issue("alice")}
	w.Node = h.NewDev(t, nil, slices.Concat(h.LoginFlags(t), w.provider.Flags(), []string{
		"--superuser=admin;alice;CN=alice,O=Tests", "--tls-client-ca=" + ca.File, "--reauth-interval=3s",
		"--listener=SASL_PLAINTEXT://" + w.saslPlaintext + ",SSL://" + w.ssl,
	})...)
	w.ServeTLS(ca.Issue("broker"), ca.Client(certs.Files{}))
	w.Start()
	admin := h.As(h.At{w.saslPlaintext}, h.SuperUser)
	h.CreateTopic(t, admin, "logins", 1, h.RawTable())

	login := settingsFile(t, "admin", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-512", jaas("scram.Scram", "admin", h.Password("admin")))
	configs := func(args ...string) string {
		return h.Run(t, h.KafkaTool(t, admin, "ConfigCommand", append(args, "--entity-type", "users", "--command-config", login)...))
	}
	configs("--alter", "--entity-name", "alice", "--add-config", "SCRAM-SHA-256=[iterations=8192,password="+h.Password("alice")+"]")
	configs("--alter", "--entity-name", "alice", "--add-config", "SCRAM-SHA-512=[password="+h.Password("alice")+"]")

	t.Run("Java", w.java)
	t.Run("librdkafka", w.librdkafka)
	t.Run("pyiceberg", func(t *testing.T) { w.pyiceberg(t, h.EndOffsets(t, admin, "logins")[0]) })

	configs("--alter", "--entity-name", "alice", "--delete-config", "SCRAM-SHA-512")
	require.Contains(t, configs("--describe"), "'alice' are SCRAM-SHA-256=iterations=8192\n")
	h.Produce(t, h.As(h.At{w.saslPlaintext}, "alice"), []*kgo.Record{{Topic: "logins"}})
}

func settingsFile(t *testing.T, name string, lines ...string) string {
	file := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600))
	return file
}

func jaas(module, user, password string) string {
	return fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required username=%q password=%q;", module, user, password)
}

func (w ways) tokenEndpoint() string { return h.CatalogURL(w) + "/v1/oauth/tokens" }

// tryAll runs a client with each list of settings. Only those named "wrong" must be refused.
func tryAll(t *testing.T, client h.Command, settings map[string][]string) {
	var want strings.Builder
	for name, lines := range settings {
		client.Args = append(client.Args, settingsFile(t, name, lines...))
		fmt.Fprintln(&want, name, map[bool]string{true: "refused", false: "in"}[name == "wrong"])
	}
	require.Equal(t, want.String(), h.Run(t, client))
}

func (w ways) java(t *testing.T) {
	trust := []string{"ssl.truststore.type=PEM", "ssl.truststore.location=" + w.alice.CA}
	sasl := func(mechanism string, more ...string) []string {
		return slices.Concat(trust, more, []string{"bootstrap.servers=" + w.Addr, "security.protocol=SASL_SSL", "sasl.mechanism=" + mechanism})
	}
	password := h.Password("alice")
	oauth := func(endpoint, options string) []string {
		const module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLogin"
		return sasl("OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url="+endpoint, "sasl.login.callback.handler.class="+module+"CallbackHandler",
			fmt.Sprintf(`sasl.jaas.config=%sModule required clientId="alice" clientSecret=%q %s;`, module, password, options))
	}
	key, err := os.ReadFile(w.alice.Key)
	require.NoError(t, err)
	cert, err := os.ReadFile(w.alice.Cert)
	require.NoError(t, err)
	keystore := settingsFile(t, "alice.pem", string(key), string(cert))

	allowed := "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + w.tokenEndpoint() + "," + w.provider.URL + "/token"
	tryAll(t, h.Java(t, []string{"kafka"}, allowed, h.Script(t, "testdata/LogIn.java")), map[string][]string{
		"plain":       sasl("PLAIN", jaas("plain.Plain", "alice", password)),
		"scram-256":   sasl("SCRAM-SHA-256", jaas("scram.Scram", "alice", password)),
		"scram-512":   sasl("SCRAM-SHA-512", jaas("scram.Scram", "alice", password)),
		"wrong":       sasl("SCRAM-SHA-512", jaas("scram.Scram", "alice", "wrong")),
		"again":       sasl("SCRAM-SHA-256", jaas("scram.Scram", "alice", password)),
		"oidc":        oauth(w.provider.URL+"/token", ""),
		"own-token":   oauth(w.tokenEndpoint(), fmt.Sprintf(`ssl.truststore.type="PEM" ssl.truststore.location=%q`, w.alice.CA)),
		"certificate": append(trust, "bootstrap.servers="+w.ssl, "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location="+keystore),
	})
}

func (w ways) librdkafka(t *testing.T) {
	trust := "ssl.ca.location=" + w.alice.CA
	sasl := func(mechanism string, more ...string) []string {
		return append(more, trust, "bootstrap.servers="+w.Addr, "security.protocol=SASL_SSL", "sasl.mechanism="+mechanism)
	}
	user, password := "sasl.username=alice", "sasl.password="+h.Password("alice")
	oauth := func(endpoint string) []string {
		return sasl("OAUTHBEARER", "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.token.endpoint.url="+endpoint, "https.ca.location="+w.alice.CA,
			"sasl.oauthbearer.client.id=alice", "sasl.oauthbearer.client.secret="+h.Password("alice"))
	}
	tryAll(t, h.Python(t, "testdata/log_in.py"), map[string][]string{
		"plain":       sasl("PLAIN", user, password),
		"scram-256":   sasl("SCRAM-SHA-256", user, password),
		"scram-512":   {user, password, "bootstrap.servers=" + w.saslPlaintext, "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-512"},
		"wrong":       sasl("PLAIN", user, "sasl.password=wrong"),
		"oidc":        oauth(w.provider.URL + "/token"),
		"own-token":   oauth(w.tokenEndpoint()),
		"certificate": {trust, "bootstrap.servers=" + w.ssl, "security.protocol=SSL", "ssl.certificate.location=" + w.alice.Cert, "ssl.key.location=" + w.alice.Key},
	})
}

func (w ways) pyiceberg(t *testing.T, rows int64) {
	type object = map[string]any
	script := h.Python(t, "testdata/catalog_log_in.py", h.CatalogURL(w))
	script.Env = []string{"REQUESTS_CA_BUNDLE=" + w.alice.CA}
	for _, login := range []object{
		{"credential": "alice:" + h.Password("alice")},
		{"token": w.provider.Token("alice", nil)},
		{"auth": object{"type": "basic", "basic": object{"username": "alice", "password": h.Password("alice")}}},
		{"ssl": object{"client": object{"cert": w.alice.Cert, "key": w.alice.Key}}},
		{"credential": "alice:wrong"},
		{},
	} {
		properties, err := json.Marshal(login)
		require.NoError(t, err)
		script.Args = append(script.Args, string(properties))
	}
	want := strings.Repeat(fmt.Sprintln(rows), 4) + "OAuthError\nUnauthorizedError\n"
	h.Eventually(t, "every row by every login", func() error {
		if got := h.Run(t, script); got != want {
			return fmt.Errorf("it printed %q, not %q", got, want)
		}
		return nil
	})
}
