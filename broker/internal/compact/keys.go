package compact

import (
	"hash/maphash"

	"github.com/tarn/tarn/internal/batch"
)

// keyCost is what one key takes in a Go map at its emptiest, just after growing.
const keyCost = 64

// keys maps each key to the offset of its newest record, in bounded memory.
//
// It holds 128-bit hashes, not keys. The seeds are random and last one pass, so
// no producer can craft two keys that would remove each other's records.
type keys struct {
	seeds  [2]maphash.Seed
	newest map[[2]uint64]int64
	room   int
}

func newKeys(bytes int64) *keys {
	return &keys{
		seeds:  [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		newest: map[[2]uint64]int64{},
		room:   int(max(bytes/keyCost, 1)),
	}
}

func (k *keys) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(k.seeds[0], key), maphash.Bytes(k.seeds[1], key)}
}

// survey notes b's records from offset from on. It returns the offset of the
// first that there is no room for, or else the one after b.
func (k *keys) survey(b batch.Batch, from int64) (stop int64, err error) {
	stop = b.LastOffset() + 1
	if b.Control() {
		return stop, nil
	}
	err = b.Each(func(r *batch.Record) error {
		if from <= r.Offset && r.Offset < stop && r.Key != nil && !k.note(r.Key, r.Offset) {
			stop = r.Offset
		}
		return nil
	})
	return stop, err
}

// note records a key's newest offset so far. It reports false if the key is new and there is no room.
func (k *keys) note(key []byte, offset int64) bool {
	h := k.hash(key)
	if len(k.newest) == k.room {
		if _, known := k.newest[h]; !known {
			return false
		}
	}
	k.newest[h] = offset
	return true
}

// superseded reports whether the key has a record after offset.
func (k *keys) superseded(key []byte, offset int64) bool { return k.newest[k.hash(key)] > offset }
