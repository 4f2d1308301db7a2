package metadata

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/scram"
)

const (
	// usersPrefix + NAME holds a user's salted credentials.
	usersPrefix = root + "users/"
	// secretKey holds random text, from which the keys for tokens and for calls
	// between brokers follow. An operator may replace it at any time.
	secretKey = root + "secret"
)

// ErrTooManyUsers refuses one more user.
var ErrTooManyUsers = fmt.Errorf("the cluster has reached the limit Users of %d", limits.Users)

// User returns a user's credentials, if any. Do not change them.
func (s *Store) User(name string) scram.Credentials {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.users[name]
}

// Users returns the names of the users that have credentials, in order.
func (s *Store) Users() []string {
	s.mirror.mu.RLock()
	names := slices.Collect(maps.Keys(s.mirror.users))
	s.mirror.mu.RUnlock()
	slices.Sort(names)
	return names
}

// UpdateUser stores what change makes of a user's latest credentials. A user
// left with none is gone. It may call change more than once.
func (s *Store) UpdateUser(ctx context.Context, name string, change func(scram.Credentials) (scram.Credentials, error)) error {
	key := usersPrefix + name
	for {
		var credentials scram.Credentials
		revision, err := s.getJSON(ctx, key, &credentials)
		if err == nil {
			credentials, err = change(credentials)
		}
		if err != nil {
			return err
		}
		op := putJSON(key, credentials)
		if len(credentials) == 0 {
			op = clientv3.OpDelete(key)
		} else if revision == 0 && s.countUsers() >= limits.Users {
			return ErrTooManyUsers
		}
		if err := s.apply(ctx, "user", []clientv3.Cmp{unchanged(key, revision)}, op); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (s *Store) countUsers() int {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return len(s.mirror.users)
}

// Secret returns the cluster's secret, or "" until one is made.
func (s *Store) Secret() string {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.secret
}

// CreateSecret makes the cluster's secret, unless it has one.
func (s *Store) CreateSecret(ctx context.Context) error {
	if s.Secret() != "" {
		return nil
	}
	err := s.apply(ctx, "secret", []clientv3.Cmp{unchanged(secretKey, 0)}, clientv3.OpPut(secretKey, rand.Text()+rand.Text()))
	if errors.Is(err, ErrConflict) {
		return s.Sync(ctx)
	}
	return err
}
