package login

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
)

// What a client can get wrong about SASL itself.
var (
	ErrMechanism = errors.New("the listener does not offer that SASL mechanism")
	ErrOutOfTurn = errors.New("no SASL message of that kind is due")
)

// Session is the login of one Kafka connection. A client logs in with Handshake
// and then Step, as often as its mechanism needs, and may do so again later as
// the same user (KIP-368). Its methods are called one at a time.
type Session struct {
	service    *Service
	mechanisms []string
	host       string

	caller   access.Caller
	loggedIn bool
	// who and mechanism are those of the last SASL login, if there was one.
	who       identity
	mechanism string

	// next is not nil during a login, which is by the mechanism pending.
	next    step
	pending string
	// refusal is a failure that the client is told of one step later.
	refusal error
}

func (s *Session) admit(caller access.Caller) { s.caller, s.loggedIn = caller, true }

// Host returns the client's IP address.
func (s *Session) Host() string { return s.host }

// Mechanisms returns those that the listener offers.
func (s *Session) Mechanisms() []string { return s.mechanisms }

// LoggedIn reports whether the client has ever been let in, if only as nobody.
func (s *Session) LoggedIn() bool { return s.loggedIn }

// Handshake begins a SASL login.
func (s *Session) Handshake(mechanism string) error {
	var err error
	switch {
	case len(s.mechanisms) == 0 || s.next != nil:
		return ErrOutOfTurn
	case !slices.Contains(s.mechanisms, mechanism):
		err = fmt.Errorf("%w, only %s", ErrMechanism, strings.Join(s.mechanisms, ", "))
	case s.mechanism != "" && mechanism != s.mechanism:
		err = fmt.Errorf("%w for logging in again after %s", ErrMechanism, s.mechanism)
	default:
		s.next, s.pending = s.service.firstStep(mechanism), mechanism
		return nil
	}
	s.service.failed(s.host, mechanism, "", err.Error())
	return err
}

// Step answers a message of the mechanism. After any error but ErrOutOfTurn, which
// is fit to tell the client, the connection must end.
func (s *Session) Step(ctx context.Context, message []byte) (reply []byte, err error) {
	switch {
	case s.next == nil:
		return nil, ErrOutOfTurn
	case s.refusal != nil:
		return nil, s.refusal
	}
	attempt := s.service.attempt(s.host, s.pending)
	out := outcome{err: fmt.Errorf("the message is past the limit StrangerRequestBytes of %d", limits.StrangerRequestBytes)}
	if len(message) <= limits.StrangerRequestBytes { // also for a client that logs in again
		out = s.next(ctx, string(message))
	}
	if out.next != nil {
		s.next = out.next
		return []byte(out.reply), nil
	}
	if out.err == nil && s.mechanism != "" && out.who.user != s.who.user {
		out.reply, out.err = "", errors.New("a connection cannot change its user")
	}
	caller, err := attempt.settle(ctx, out.who, out.err)
	if s.refusal = err; err != nil && out.reply == "" {
		return nil, err
	} else if err == nil {
		s.begin(caller, out.who)
	}
	return []byte(out.reply), nil
}

func (s *Session) begin(caller access.Caller, who identity) {
	if lifetime := s.service.cfg.SessionLifetime; lifetime > 0 && (who.expires.IsZero() || time.Until(who.expires) > lifetime) {
		who.expires = time.Now().Add(lifetime)
	}
	s.who, s.mechanism, s.next = who, s.pending, nil
	s.admit(caller)
}

// Lifetime returns how long the client has until it must log in again, or 0 for
// no limit and during a login.
func (s *Session) Lifetime() time.Duration {
	if s.next != nil || s.who.expires.IsZero() {
		return 0
	}
	return max(time.Until(s.who.expires), time.Millisecond)
}

// Caller returns who makes a request that is no part of logging in. If the
// client may make none, that is audited, and the connection must end.
func (s *Session) Caller(request string) (access.Caller, error) {
	var reason string
	switch {
	case !s.loggedIn || s.next != nil:
		reason = "the client has not logged in: does it lack its SASL settings?"
	case !s.who.expires.IsZero() && time.Now().After(s.who.expires):
		reason = "the session has expired"
	case !s.who.since.IsZero() && !s.service.exists(s.who.user):
		reason = "the user has been deleted"
	default:
		return s.caller.Requesting(request), nil
	}
	s.service.failed(s.host, s.pending, s.who.user, request+": "+reason)
	return access.Caller{}, errors.New(reason)
}

func (s *Service) exists(user string) bool {
	return user == s.cfg.FixedUser || len((*s.directory.Load()).User(user)) > 0
}
