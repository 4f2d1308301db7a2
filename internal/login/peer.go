package login

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"

	"github.com/tarn/tarn/internal/limits"
)

// A broker calls another on its clients' port, whatever security that has, with
// TLS of their own. The caller asks for peerProtocol, and both sides then show
// the one key that follows from the cluster's secret. So brokers need no
// password, authority or client certificate from the operator, and the secret
// never crosses the network.
const peerProtocol = "tarn-peer"

// peerCertificate is only a wrapper for the key: nothing else in it is read.
func peerCertificate(seed []byte) (tls.Certificate, error) {
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

var errNotPeer = errors.New("the other side does not know this cluster's secret")

// PeerTLS returns the settings for either side of such a connection.
func (s *Service) PeerTLS() (*tls.Config, error) {
	k, err := s.keys()
	if err != nil {
		return nil, err
	}
	public := k.peer.PrivateKey.(ed25519.PrivateKey).Public().(ed25519.PublicKey)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{peerProtocol}, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{k.peer}, ClientAuth: tls.RequireAnyClientCert,
		// The key is checked, in place of names and authorities.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errNotPeer
			}
			return nil
		},
	}, nil
}

// DialPeer connects to a broker whose Port has Peers set.
func (s *Service) DialPeer(ctx context.Context, network, addr string) (net.Conn, error) {
	cfg, err := s.PeerTLS()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: limits.TLSHandshake}, Config: cfg}
	return dialer.DialContext(ctx, network, addr)
}
