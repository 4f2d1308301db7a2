package harness

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarn/tarn/internal/certs"
)

// SuperUser is that of LoginFlags.
const SuperUser = "admin"

// Password is that of a user, from LoginFlags or AddUser.
func Password(user string) string { return "secret-of-" + user }

// LoginFlags turn logins and ACLs on.
func LoginFlags(t testing.TB) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte(Password(SuperUser)+"\r\n"), 0o600))
	return []string{"--sasl=true", "--superuser=" + SuperUser, "--superuser-password-file=" + file}
}

// TLSFlags are PREFIX-cert, PREFIX-key and PREFIX-ca.
func TLSFlags(prefix string, files certs.Files) []string {
	return []string{prefix + "-cert=" + files.Cert, prefix + "-key=" + files.Key, prefix + "-ca=" + files.CA}
}

// At is a Target of bare addresses.
type At []string

// Seeds implements Target.
func (a At) Seeds() []string { return a }

// optioned is a target, and how its clients connect.
type optioned struct {
	Target
	opts []kgo.Opt
}

// With returns a target whose every franz-go client has the options.
func With(target Target, opts ...kgo.Opt) Target {
	return optioned{target, slices.Concat(optionsOf(target), opts)}
}

func optionsOf(target Target) []kgo.Opt {
	o, _ := target.(optioned)
	return o.opts
}

// As returns a target whose clients log in as a user, by SCRAM-SHA-256.
func As(target Target, user string) Target {
	return With(target, kgo.SASL(scram.Auth{User: user, Pass: Password(user)}.AsSha256Mechanism()))
}

// AddUser gives a user its Password, for both kinds of SCRAM.
func AddUser(t testing.TB, target Target, user string) {
	t.Helper()
	admin := Admin(t, As(target, SuperUser))
	defer admin.Close()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(Context(t), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: Password(user)}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
	}
}

// ServeTLS gives the node a certificate from its next start on. client is for the harness's probes.
func (n *Node) ServeTLS(files certs.Files, client *tls.Config) {
	n.SetFlags("--tls-cert="+files.Cert, "--tls-key="+files.Key)
	n.https = HTTPS(client)
}

// HTTPS returns a client that makes a new connection for each request.
func HTTPS(cfg *tls.Config) *http.Client {
	return &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: cfg}}
}
