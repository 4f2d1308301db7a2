package login

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

const derivationTime = 10 * time.Millisecond

// countedPasswords takes a credential's stored key for its password.
func countedPasswords() (*passwords, *atomic.Int64) {
	p, derivations := newPasswords(), new(atomic.Int64)
	p.matches = func(c scram.Credential, password string) bool {
		derivations.Add(1)
		time.Sleep(derivationTime)
		return string(c.StoredKey) == password
	}
	return p, derivations
}

func TestAPasswordIsDerivedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, derivations := countedPasswords()
		c := scram.Credential{StoredKey: []byte("right")}
		var crowd sync.WaitGroup
		for range 1000 {
			crowd.Go(func() { assert.NoError(t, p.check(t.Context(), "right", c)) })
		}
		crowd.Wait()
		require.ErrorIs(t, p.check(t.Context(), "wrong", c), errWrongPassword)
		require.NoError(t, p.check(t.Context(), "right", scram.Credential{StoredKey: []byte("of another mechanism")}, c))
		require.EqualValues(t, 1, derivations.Load())
		require.ErrorIs(t, p.check(t.Context(), "right", scram.Credential{StoredKey: []byte("changed")}), errWrongPassword)
	})
}

func TestWrongPasswordsTakeLittleCPUAndHoldNobodyElseUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, derivations := countedPasswords()
		var crowd sync.WaitGroup
		var busy atomic.Int64
		for i := range 1000 {
			crowd.Go(func() {
				err := p.check(t.Context(), fmt.Sprint(i), scram.Credential{StoredKey: []byte("right")})
				if !errors.Is(err, errWrongPassword) && assert.ErrorIs(t, err, access.ErrUnavailable) {
					busy.Add(1)
				}
			})
		}
		time.Sleep(time.Second)
		began := time.Now()
		require.NoError(t, p.check(t.Context(), "other", scram.Credential{StoredKey: []byte("other")}))
		require.LessOrEqual(t, time.Since(began), 10*derivationTime)

		crowd.Wait()
		require.LessOrEqual(t, time.Duration(derivations.Load()-2)*derivationTime, limits.PasswordWait/4)
		require.Positive(t, busy.Load())
	})
}

func TestAnotherSpellingOfAPasswordDoesNotLockItOut(t *testing.T) {
	f := newFixture(t, Config{})
	delete(f.users, "alice")
	f.setPassword("alice", "wonder", scram.SHA512)
	for _, password := range []string{"wonder\x00", "wonder"} {
		_, err := f.checkPassword(t.Context(), "alice", password)
		require.NoError(t, err)
	}
}
