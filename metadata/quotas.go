package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/quota"
)

// quotasPrefix + USER/CLIENT holds the produce and fetch rates of an entity that has either.
const quotasPrefix = root + "quotas/"

// Quota returns the rate that applies to a client.
func (s *Store) Quota(d quota.Direction, user, clientID string) quota.Share {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.quotas.Find(d, user, clientID)
}

// Quotas returns a copy of all that are set.
func (s *Store) Quotas() quota.Table {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return maps.Clone(s.mirror.quotas)
}

// UpdateQuota applies change to an entity's latest rates, and stores the result.
// It may call change more than once.
func (s *Store) UpdateQuota(ctx context.Context, of quota.Entity, change func(*quota.Rates)) error {
	key := quotasPrefix + of.String()
	for {
		var rates quota.Rates
		revision, err := s.getJSON(ctx, key, &rates)
		if err != nil {
			return err
		}
		change(&rates)
		op := putJSON(key, rates)
		if rates == (quota.Rates{}) {
			op = clientv3.OpDelete(key)
		} else if revision == 0 && s.countQuotas() >= limits.QuotaEntities {
			return refusal{ErrTooMany, fmt.Sprintf("the cluster has its limit of %d entities with quotas", limits.QuotaEntities)}
		}
		if err := s.apply(ctx, "quota", []clientv3.Cmp{unchanged(key, revision)}, op); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (s *Store) countQuotas() int {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return len(s.mirror.quotas)
}
