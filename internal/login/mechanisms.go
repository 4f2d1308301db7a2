package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

const (
	plain       = "PLAIN"
	oauthBearer = "OAUTHBEARER"
)

// Mechanisms returns all of SASL's that there are, strongest first.
func Mechanisms() []string {
	return []string{scram.SHA512.String(), scram.SHA256.String(), oauthBearer, plain}
}

// ParseMechanisms reads a list of them, in any case.
func ParseMechanisms(text string) (list []string, _ error) {
	for _, name := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",+ \t", r) }) {
		name = strings.ToUpper(strings.ReplaceAll(name, "_", "-"))
		if !slices.Contains(Mechanisms(), name) {
			return nil, fmt.Errorf("%.40q is not one of %s", name, strings.Join(Mechanisms(), ", "))
		}
		if !slices.Contains(list, name) {
			list = append(list, name)
		}
	}
	return list, nil
}

// step takes a client's message, and says what follows.
type step func(ctx context.Context, message string) outcome

// outcome ends the login, well or with err, unless next is set. With both a
// reply and err, the client gets the one, and the other at its next message.
type outcome struct {
	reply string
	next  step
	who   identity
	err   error
}

func (s *Service) firstStep(mechanism string) step {
	switch mechanism {
	case plain:
		return s.plain
	case oauthBearer:
		return s.oauthBearer
	case scram.SHA512.String():
		return s.scram(scram.SHA512)
	}
	return s.scram(scram.SHA256)
}

// plain is RFC 4616.
func (s *Service) plain(ctx context.Context, message string) outcome {
	parts := strings.SplitN(message, "\x00", 4)
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return outcome{err: errors.New("malformed PLAIN message, or no user name or password")}
	}
	actAs, user, password := parts[0], parts[1], parts[2]
	if actAs != "" && actAs != user {
		return outcome{who: identity{user: user}, err: scram.ErrOtherUser}
	}
	who, err := s.checkPassword(ctx, user, password)
	return outcome{who: who, err: err}
}

func (s *Service) scram(m scram.Mechanism) step {
	return func(_ context.Context, first string) outcome {
		exchange, err := scram.Begin(first)
		if err != nil {
			return outcome{err: err}
		}
		who := identity{user: exchange.User, since: time.Now()}
		k, err := s.keys()
		if err != nil {
			return outcome{who: who, err: err}
		}
		credentials := s.credentials(k, who.user)
		credential, found := credentials.Find(m)
		if !found {
			// A user that does not exist is challenged like any other, and no proof fits.
			credential = scram.Credential{Mechanism: m, Salt: k.salt(m, who.user), Iterations: limits.LeastIterations}
		}
		return outcome{reply: exchange.Challenge(credential, rand.Text()), next: func(_ context.Context, final string) outcome {
			reply, err := exchange.Verify(final)
			if errors.Is(err, scram.ErrWrongProof) && len(credentials) == 0 {
				err = errNoUser
			} else if errors.Is(err, scram.ErrWrongProof) && !found {
				err = errNoCredential
			}
			return outcome{reply: reply, who: who, err: err}
		}}
	}
}

// invalidToken is the challenge with which RFC 7628 refuses a token.
const invalidToken = `{"status":"invalid_token"}`

// oauthBearer is RFC 7628.
func (s *Service) oauthBearer(ctx context.Context, message string) outcome {
	actAs, token, ok := parseOAuthBearer(message)
	if !ok {
		return outcome{err: errors.New("malformed OAUTHBEARER message")}
	}
	who, err := s.checkToken(ctx, token)
	if err == nil && actAs != "" && actAs != who.user {
		err = scram.ErrOtherUser
	}
	if err == nil || errors.Is(err, access.ErrUnavailable) {
		return outcome{who: who, err: err}
	}
	return outcome{reply: invalidToken, who: who, err: fmt.Errorf("invalid_token: %w", err)}
}

// parseOAuthBearer passes over the extensions.
func parseOAuthBearer(message string) (actAs, token string, ok bool) {
	actAs, pairs, ok := scram.CutHeader(message)
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if value, found := strings.CutPrefix(pair, "auth="); found && ok {
			token, ok = cutBearer(value)
			return actAs, token, ok
		}
	}
	return "", "", false
}

func cutBearer(authorization string) (token string, ok bool) {
	scheme, token, _ := strings.Cut(authorization, " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}
