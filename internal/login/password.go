package login

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

// checkPassword is for PLAIN and Basic, which send the password itself.
func (s *Service) checkPassword(ctx context.Context, user, password string) (identity, error) {
	who := identity{user: user, since: time.Now()}
	k, err := s.keys()
	if err != nil {
		return who, err
	}
	if who.credentials = s.credentials(k, user); len(who.credentials) == 0 {
		return who, errNoUser
	}
	return who, s.passwords.check(ctx, password, who.credentials...)
}

// passwords checks passwords, and bounds the CPU that it takes.
//
//  1. Once a credential has matched, a keyed hash of its password is kept, which
//     settles every later try, right or wrong, without a key derivation.
//  2. One derivation runs at a time, and a failed one is followed by a rest, so
//     that strangers get a quarter of a core at most.
//  3. Each credential has one place in the queue for that. Guesses at one user's
//     password delay another user by one derivation, and a crowd of clients with
//     one password costs one.
type passwords struct {
	pepper  string
	known   *lru.Cache[string, *knownPassword] // by stored key
	core    *semaphore.Weighted
	matches func(scram.Credential, string) bool
}

type knownPassword struct {
	turn *semaphore.Weighted
	hash atomic.Pointer[[]byte]
}

// restFactor is the rest after a failed derivation, in multiples of its time.
const restFactor = 3

var errBusy = unavailable("too many passwords wait to be checked (the limit is PasswordWait)")

func newPasswords() *passwords {
	known, _ := lru.New[string, *knownPassword](2 * limits.Users) // fails only for a size of 0
	return &passwords{pepper: rand.Text(), known: known, core: semaphore.NewWeighted(1), matches: scram.Credential.Matches}
}

// check returns nil if the password is that of any of the credentials.
func (p *passwords) check(ctx context.Context, password string, credentials ...scram.Credential) error {
	var unknown []scram.Credential
	for _, c := range credentials {
		if hash := p.entry(c).hash.Load(); hash == nil {
			unknown = append(unknown, c)
		} else if hmac.Equal(*hash, c.Fingerprint(password, p.pepper)) {
			return nil
		}
	}
	for _, c := range unknown {
		if matches, err := p.derive(ctx, c, password); matches || err != nil {
			return err
		}
	}
	return errWrongPassword
}

func (p *passwords) entry(c scram.Credential) *knownPassword {
	storedKey := string(c.StoredKey)
	if known, ok := p.known.Get(storedKey); ok {
		return known
	}
	fresh := &knownPassword{turn: semaphore.NewWeighted(1)}
	if known, ok, _ := p.known.PeekOrAdd(storedKey, fresh); ok {
		return known
	}
	return fresh
}

// derive waits for its turn, by when another try may have made the password known.
func (p *passwords) derive(ctx context.Context, c scram.Credential, password string) (matches bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, limits.PasswordWait)
	defer cancel()
	known, hash := p.entry(c), c.Fingerprint(password, p.pepper)
	if known.turn.Acquire(ctx, 1) != nil {
		return false, errBusy
	}
	defer known.turn.Release(1)
	if right := known.hash.Load(); right != nil {
		return hmac.Equal(*right, hash), nil
	}
	if p.core.Acquire(ctx, 1) != nil {
		return false, errBusy
	}
	began := time.Now()
	if !p.matches(c, password) {
		time.AfterFunc(restFactor*time.Since(began), func() { p.core.Release(1) })
		return false, nil
	}
	known.hash.Store(&hash)
	p.core.Release(1)
	return true, nil
}
