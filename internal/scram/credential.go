// Package scram is the server's side of SCRAM (RFC 5802) in Kafka's dialect:
// names and passwords are taken as they are, with no SASLprep, and there is no
// channel binding.
package scram

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"slices"
)

// Mechanism is a hash function, by Kafka's number for it, which is stored.
type Mechanism int8

// The mechanisms that Kafka has.
const (
	SHA256 Mechanism = 1
	SHA512 Mechanism = 2
)

// Known reports whether m is one of the constants.
func (m Mechanism) Known() bool { return m == SHA256 || m == SHA512 }

// String returns the mechanism's name in SASL.
func (m Mechanism) String() string {
	if m == SHA512 {
		return "SCRAM-SHA-512"
	}
	return "SCRAM-SHA-256"
}

// Size is the length of the mechanism's keys.
func (m Mechanism) Size() int { return m.hash().Size() }

func (m Mechanism) hash() hash.Hash {
	if m == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

func (m Mechanism) sum(data []byte) []byte {
	h := m.hash()
	h.Write(data)
	return h.Sum(nil)
}

func (m Mechanism) mac(key []byte, text string) []byte {
	h := hmac.New(m.hash, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// Credential is what a server keeps of a password. It is not enough to log in with.
type Credential struct {
	Mechanism  Mechanism `json:"mechanism"`
	Salt       []byte    `json:"salt"`
	Iterations int32     `json:"iterations"`
	StoredKey  []byte    `json:"storedKey"`
	ServerKey  []byte    `json:"serverKey"`
}

// FromSalted returns the credential of a password that a client has salted.
func FromSalted(m Mechanism, salted, salt []byte, iterations int32) Credential {
	return Credential{
		Mechanism: m, Salt: slices.Clone(salt), Iterations: iterations,
		StoredKey: m.sum(m.mac(salted, "Client Key")), ServerKey: m.mac(salted, "Server Key"),
	}
}

// Derive returns the credential of a password. It takes milliseconds of CPU, by design.
func Derive(m Mechanism, password string, salt []byte, iterations int32) (Credential, error) {
	salted, err := pbkdf2.Key(m.hash, password, salt, int(iterations), m.Size())
	if err != nil {
		return Credential{}, err
	}
	return FromSalted(m, salted, salt, iterations), nil
}

// Matches reports whether c was made from the password. It costs a Derive.
func (c Credential) Matches(password string) bool {
	derived, err := Derive(c.Mechanism, password, c.Salt, c.Iterations)
	return err == nil && hmac.Equal(derived.StoredKey, c.StoredKey)
}

// Fingerprint is a cheap keyed hash of a password. Like Derive it makes the
// password HMAC's key, so both take the same texts for one password: with
// trailing zero bytes and without, for one.
func (c Credential) Fingerprint(password, pepper string) []byte {
	return c.Mechanism.mac([]byte(password), pepper+string(c.Salt))
}

// Credentials are those of one user: at most one for each mechanism, in their order.
type Credentials []Credential

// Find returns the credential for a mechanism.
func (all Credentials) Find(m Mechanism) (Credential, bool) {
	for _, c := range all {
		if c.Mechanism == m {
			return c, true
		}
	}
	return Credential{}, false
}

// Without returns a copy that has no credential for the mechanism.
func (all Credentials) Without(m Mechanism) Credentials {
	return slices.DeleteFunc(slices.Clone(all), func(c Credential) bool { return c.Mechanism == m })
}

// With returns a copy in which c is the credential for its mechanism.
func (all Credentials) With(c Credential) Credentials {
	all = append(all.Without(c.Mechanism), c)
	slices.SortFunc(all, func(a, b Credential) int { return int(a.Mechanism - b.Mechanism) })
	return all
}
