// Package certstest makes certificates for tests.
package certstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/certs"
)

// Authority signs certificates.
type Authority struct {
	// File holds its own certificate.
	File string

	t    testing.TB
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	a := &Authority{t: t}
	var files certs.Files
	files, a.cert, a.key = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	a.File = files.Cert
	return a
}

// Issue returns a certificate for "CN=name,O=Tests", as a client or as a server
// on loopback, with the authority's own as the CA.
func (a *Authority) Issue(name string) certs.Files {
	a.t.Helper()
	files, _, _ := a.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: []string{"Tests"}},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
	files.CA = a.File
	return files
}

func (a *Authority) sign(template *x509.Certificate) (certs.Files, *x509.Certificate, *ecdsa.PrivateKey) {
	t := a.t
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	dir := t.TempDir()
	files := certs.Files{Cert: filepath.Join(dir, "tls.crt"), Key: filepath.Join(dir, "tls.key")}
	require.NoError(t, os.WriteFile(files.Cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	require.NoError(t, os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return files, cert, key
}

// Source loads files.
func Source(t testing.TB, files certs.Files) certs.Source {
	t.Helper()
	source, err := certs.Load(zap.NewNop(), files)
	require.NoError(t, err)
	return source
}

// Client returns the settings of a client that trusts the authority, and shows
// the certificate in own, if there is one.
func (a *Authority) Client(own certs.Files) *tls.Config {
	a.t.Helper()
	own.CA = a.File
	return Source(a.t, own)()
}

// Volume is a folder whose files are replaced as Kubernetes replaces a secret's:
// each is a symlink through one that is swapped.
type Volume struct {
	t   testing.TB
	dir string
}

// NewVolume returns an empty volume.
func NewVolume(t testing.TB) *Volume { return &Volume{t, t.TempDir()} }

// Path returns where a file is, whatever it holds.
func (v *Volume) Path(name string) string { return filepath.Join(v.dir, name) }

// Set replaces all the files at once.
func (v *Volume) Set(contents map[string]string) {
	t, version := v.t, v.t.TempDir()
	t.Helper()
	for name, text := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(version, name), []byte(text), 0o600))
		if err := os.Symlink(filepath.Join("..data", name), v.Path(name)); !os.IsExist(err) {
			require.NoError(t, err)
		}
	}
	require.NoError(t, os.Symlink(version, v.Path("..next")))
	require.NoError(t, os.Rename(v.Path("..next"), v.Path("..data")))
}

// SetTLS replaces the files with a copy of from, and returns where that is.
func (v *Volume) SetTLS(from certs.Files) certs.Files {
	v.t.Helper()
	contents := map[string]string{}
	for name, path := range map[string]string{"tls.crt": from.Cert, "tls.key": from.Key, "ca.crt": from.CA} {
		text, err := os.ReadFile(path)
		require.NoError(v.t, err)
		contents[name] = string(text)
	}
	v.Set(contents)
	return certs.Files{Cert: v.Path("tls.crt"), Key: v.Path("tls.key"), CA: v.Path("ca.crt")}
}
