package quota

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tarn/tarn/internal/limits"
)

// burst is how much of its rate a share can save up while it is idle.
const burst = time.Second

// Burst is how many bytes the share may use at once.
func (s Share) Burst() int64 { return s.Rate }

// Meters tracks what each share has used on one broker.
type Meters struct {
	// Shares are known by a hash, because clients choose how long their ids are.
	seed maphash.Seed

	mu     sync.Mutex
	meters *simplelru.LRU[uint64, meter]
}

// meter is a leaky bucket. Its level is in bytes, so a new rate applies to old debt.
type meter struct {
	level float64
	at    time.Time
}

// NewMeters returns meters that have counted nothing.
func NewMeters() *Meters {
	meters, _ := simplelru.NewLRU[uint64, meter](limits.QuotaMeters, nil) // fails only for a size below 1
	return &Meters{seed: maphash.MakeSeed(), meters: meters}
}

// Charge counts bytes against a share, and returns how long its clients must now wait.
func (m *Meters) Charge(s Share, bytes int, now time.Time) time.Duration {
	if s.Rate == 0 {
		return 0
	}
	key, rate := maphash.Comparable(m.seed, Share{direction: s.direction, between: s.between}), float64(s.Rate)
	m.mu.Lock()
	defer m.mu.Unlock()
	used, _ := m.meters.Get(key)
	if now.After(used.at) {
		used = meter{max(used.level-rate*now.Sub(used.at).Seconds(), 0), now}
	}
	used.level = min(used.level+float64(bytes), rate*(limits.Throttle+burst).Seconds())
	m.meters.Add(key, used)
	return max(time.Duration(used.level/rate*float64(time.Second))-burst, 0).Round(time.Millisecond)
}
