// Package certs makes TLS settings from PEM files that may be replaced at any time.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/reload"
)

// Files are one side's part in TLS. Any may be empty, but Cert and Key go together.
type Files struct {
	// Cert is this side's certificate, followed by any intermediate ones.
	Cert, Key string
	// CA holds the authorities that sign the other side's certificates.
	CA string
}

// Source gives the settings for one new connection, which are the caller's to
// change. As a server's they demand a client certificate if there is a CA. As a
// client's they trust the system's authorities if there is none.
type Source func() *tls.Config

// Load reads the files, and follows them from then on.
func Load(log *zap.Logger, files Files) (Source, error) {
	var (
		own    *reload.Value[tls.Certificate]
		others *reload.Value[*x509.CertPool]
		err    error
	)
	if files.Cert != "" {
		if own, err = reload.Open(log, keyPair(log), files.Cert, files.Key); err != nil {
			return nil, err
		}
	}
	if files.CA != "" {
		if others, err = reload.Open(log, authorities, files.CA); err != nil {
			return nil, err
		}
	}
	return func() *tls.Config {
		// Without resumption, every connection is judged by the files as they are now.
		cfg := &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
		if own != nil {
			cfg.Certificates = []tls.Certificate{own.Get()}
		}
		if others != nil {
			pool := others.Get()
			cfg.RootCAs, cfg.ClientCAs, cfg.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
		}
		return cfg
	}, nil
}

func keyPair(log *zap.Logger) func([][]byte) (tls.Certificate, error) {
	return func(pem [][]byte) (tls.Certificate, error) {
		pair, err := tls.X509KeyPair(pem[0], pem[1])
		if err == nil && time.Now().After(pair.Leaf.NotAfter) {
			log.Warn("a certificate has expired", zap.Stringer("subject", pair.Leaf.Subject), zap.Time("at", pair.Leaf.NotAfter))
		}
		return pair, err
	}
}

func authorities(pem [][]byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem[0]) {
		return nil, errors.New("no certificate in PEM form")
	}
	return pool, nil
}
