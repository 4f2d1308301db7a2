package coordinator

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
)

// recordOverhead is about what a machine holds for a record beyond its bytes.
const recordOverhead = 192

// ErrFull is a machine's answer to a request that would add to its state while Step.Full holds.
var ErrFull = kerr.PolicyViolation

// account estimates a machine's memory by the last record of each key.
type account struct {
	// total is shared by the machines of one topic.
	total *atomic.Int64
	own   int64
	seed  maphash.Seed
	sizes map[uint64]int32
}

func newAccount(total *atomic.Int64) account {
	return account{total: total, seed: maphash.MakeSeed(), sizes: map[uint64]int32{}}
}

func (a *account) note(records []Record) {
	var change int64
	for _, r := range records {
		key := maphash.Bytes(a.seed, r.Key)
		change -= int64(a.sizes[key])
		if r.Value == nil {
			delete(a.sizes, key)
			continue
		}
		a.sizes[key] = int32(len(r.Key) + len(r.Value) + recordOverhead)
		change += int64(a.sizes[key])
	}
	a.own += change
	a.total.Add(change)
}

func (a *account) close() {
	a.total.Add(-a.own)
	a.own = 0
}
