package limits

import "time"

// Bounds on users and logins.
const (
	// Users is how many users have stored credentials.
	Users = 50_000
	// UserNameBytes is the longest name of a user, and SaltBytes the longest salt.
	UserNameBytes = 1 * KiB
	SaltBytes     = 256
	// A SCRAM credential has from LeastIterations to MostIterations, as in Kafka.
	LeastIterations = 4096
	MostIterations  = 16384
	// TokenBytes is the longest bearer token, and the longest form that asks for one.
	TokenBytes = 30 * KiB

	// TLSHandshake is how long a connection may take to begin TLS.
	TLSHandshake = 10 * time.Second
	// FailedLoginDelay is the least time that a refusal of a login takes.
	FailedLoginDelay = 100 * time.Millisecond
	// PasswordWait is how long a password waits for its turn to be checked.
	PasswordWait = 5 * time.Second

	// TokenLifetime is that of a token which Tarn gives out. It may be exchanged
	// for another until TokenRenewal after the login that began the chain.
	TokenLifetime = time.Hour
	TokenRenewal  = 24 * time.Hour
	// ClockSkew is how far the clock of a token's issuer may be ahead.
	ClockSkew = time.Minute

	// CredentialFileBytes is the largest file of certificates, keys or a
	// password, and the largest document of an OIDC issuer.
	CredentialFileBytes = 4 * MiB
)
