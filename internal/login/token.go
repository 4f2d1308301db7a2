package login

import (
	"context"
	"crypto/hmac"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tarn/tarn/internal/limits"
)

const (
	ownAlgorithm = jose.HS256
	unsigned     = jose.SignatureAlgorithm("none")
)

var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	ownAlgorithm, unsigned,
}

// No error quotes a token.
var (
	errNotToken  = errors.New("the token is not a JWT")
	errSignature = errors.New("the token is not signed by this cluster or by its OIDC issuer")
)

// ownClaims are those of a token that the cluster gives out. Nothing is stored
// for one: any broker can check it, and a change of password ends it.
type ownClaims struct {
	jwt.Claims
	// Scope means nothing here. Kafka's Java client looks for one.
	Scope    string           `json:"scope"`
	AuthTime *jwt.NumericDate `json:"auth_time"`
	Stamp    []byte           `json:"stamp"`
}

// issue returns a token for a user who has proved to know the password.
func (s *Service) issue(who identity) (string, error) {
	k, err := s.keys()
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: ownAlgorithm, Key: k.tokens}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", err
	}
	now := time.Now()
	return jwt.Signed(signer).Claims(ownClaims{
		Claims: jwt.Claims{Issuer: "tarn", Subject: who.user, IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(limits.TokenLifetime))},
		Scope:  "tarn", AuthTime: jwt.NewNumericDate(who.since), Stamp: k.stamp(who.credentials),
	}).Serialize()
}

// checkToken lets the algorithm choose only which one set of keys is tried.
func (s *Service) checkToken(ctx context.Context, text string) (identity, error) {
	if len(text) > limits.TokenBytes {
		return identity{}, fmt.Errorf("the token is past the limit TokenBytes of %d", limits.TokenBytes)
	}
	token, err := jwt.ParseSigned(text, algorithms)
	if err != nil {
		return identity{}, errNotToken
	}
	switch algorithm := jose.SignatureAlgorithm(token.Headers[0].Algorithm); {
	case algorithm == ownAlgorithm:
		return s.checkOwnToken(token)
	case algorithm == unsigned && s.cfg.UnsignedTokens:
		var claims jwt.Claims
		if token.UnsafeClaimsWithoutVerification(&claims) != nil {
			return identity{}, errNotToken
		}
		return current(claims.Subject, claims)
	case algorithm != unsigned && s.cfg.Issuer != nil:
		return s.cfg.Issuer.check(ctx, token)
	}
	return identity{}, errSignature
}

func (s *Service) checkOwnToken(token *jwt.JSONWebToken) (identity, error) {
	k, err := s.keys()
	if err != nil {
		return identity{}, err
	}
	var claims ownClaims
	if token.Claims(k.tokens, &claims) != nil {
		return identity{}, errSignature
	}
	who, err := current(claims.Subject, claims.Claims)
	who.since, who.credentials = claims.AuthTime.Time(), s.credentials(k, who.user)
	if err == nil && !hmac.Equal(claims.Stamp, k.stamp(who.credentials)) {
		err = errors.New("the user's password has changed since the token was given out")
	}
	return who, err
}

// current checks what every token must have.
func current(user string, claims jwt.Claims) (identity, error) {
	who, now := identity{user: user, expires: claims.Expiry.Time()}, time.Now()
	switch {
	case user == "" || len(user) > limits.UserNameBytes:
		return identity{}, errors.New("the token names no user")
	case claims.Expiry == nil:
		return who, errors.New("the token has no expiry")
	case !now.Before(who.expires):
		return who, errors.New("the token has expired")
	case claims.NotBefore.Time().After(now.Add(limits.ClockSkew)):
		return who, errors.New("the token is not valid yet")
	}
	return who, nil
}
