package login

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

// leastSecret is the length below which a secret is taken for none.
const leastSecret = 16

// keys are what follows from the cluster's secret. Every process derives the
// same, so nothing has to be handed out, and a new secret replaces them all.
type keys struct {
	Directory
	secret string
	tokens []byte
	peer   tls.Certificate
}

func (s *Service) keys() (*keys, error) {
	directory := s.directory.Load()
	if directory == nil {
		return nil, unavailable("the server is starting")
	}
	secret := (*directory).Secret()
	if k := s.derived.Load(); k != nil && k.secret == secret {
		return k, nil
	}
	if len(secret) < leastSecret {
		return nil, unavailable("the cluster's secret is missing from etcd, or too short")
	}
	k := &keys{Directory: *directory, secret: secret}
	k.tokens = k.derive("tokens", "")
	var err error
	if k.peer, err = peerCertificate(k.derive("peers", "")); err != nil {
		return nil, err
	}
	s.derived.Store(k)
	return k, nil
}

func (k *keys) derive(purpose, text string) []byte {
	h := hmac.New(sha256.New, []byte(k.secret))
	h.Write([]byte(purpose + "\x00" + text))
	return h.Sum(nil)
}

// salt is for a user with no stored one. It is the same on every broker and at
// every try, as a stored one would be.
func (k *keys) salt(m scram.Mechanism, user string) []byte {
	return k.derive("salt "+m.String(), user)
}

// fixedCredentials are those of Config.FixedUser, and what they were made from.
type fixedCredentials struct {
	keys        *keys
	password    string
	credentials scram.Credentials
}

// FixedUser returns the user whose password is not stored, or "".
func (s *Service) FixedUser() string { return s.cfg.FixedUser }

func (s *Service) credentials(k *keys, user string) scram.Credentials {
	if user == "" || user != s.cfg.FixedUser {
		return k.User(user)
	}
	password := s.cfg.FixedPassword()
	if f := s.fixed.Load(); f != nil && f.keys == k && f.password == password {
		return f.credentials
	}
	f := &fixedCredentials{keys: k, password: password}
	for _, m := range []scram.Mechanism{scram.SHA256, scram.SHA512} {
		if c, err := scram.Derive(m, password, k.salt(m, user), limits.LeastIterations); err == nil {
			f.credentials = append(f.credentials, c)
		}
	}
	s.fixed.Store(f)
	return f.credentials
}

// stamp changes whenever the credentials do, and tells nothing of them.
func (k *keys) stamp(credentials scram.Credentials) []byte {
	var stored []byte
	for _, c := range credentials {
		stored = append(stored, c.StoredKey...)
	}
	return k.derive("stamp", string(stored))[:16]
}
