package compact

import (
	"math"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
)

// aborts finds the aborted transaction, if any, that a batch belongs to.
type aborts map[int64][]extent.Abort

func indexAborts(all []extent.Abort) aborts {
	byProducer := aborts{}
	for _, a := range all {
		byProducer[a.ProducerID] = append(byProducer[a.ProducerID], a)
	}
	return byProducer
}

func (as aborts) cover(b batch.Batch) bool {
	if !b.Transactional() {
		return false
	}
	for _, a := range as[b.ProducerID()] {
		if a.First <= b.LastOffset() && b.BaseOffset() < a.Last {
			return true
		}
	}
	return false
}

// sieve decides what stays of each batch. It must see a log's batches in order,
// from the start. It has no clock and does no I/O.
//
// A tombstone, or a marker whose transaction has no record left, goes in two
// steps, as in Kafka: one pass gives its batch a delete horizon, and a pass
// after that time removes it. A consumer that has read the older value, or the
// transaction's records, has until then to learn what became of them.
type sieve struct {
	keys *keys
	// end is the offset up to which keys is complete. Later records stay.
	end int64
	// now is the time of the pass, and horizon what it gives to batches.
	now, horizon int64
	// unmarked holds the producers with a record kept since their last marker.
	unmarked map[int64]bool
	// due is the earliest horizon of what was kept, or 0.
	due int64
}

func newSieve(k *keys, end, now, deleteRetention int64) *sieve {
	return &sieve{keys: k, end: end, now: now, horizon: now + min(deleteRetention, math.MaxInt64/2), unmarked: map[int64]bool{}}
}

// sift returns what stays of b: nil, b itself, or a changed copy.
func (s *sieve) sift(b batch.Batch, aborted bool) (kept batch.Batch, changed bool, err error) {
	switch {
	case b.Control():
		return s.siftMarker(b)
	case aborted:
		return nil, true, nil
	}
	kept, changed, err = s.siftRecords(b)
	if kept != nil && b.Transactional() {
		s.unmarked[b.ProducerID()] = true
	}
	return kept, changed, err
}

func (s *sieve) siftMarker(b batch.Batch) (batch.Batch, bool, error) {
	if s.unmarked[b.ProducerID()] {
		delete(s.unmarked, b.ProducerID())
		return b, false, nil
	}
	horizon, has := b.DeleteHorizon()
	switch {
	case !has:
		s.await(s.horizon)
		kept, err := b.Filter(s.horizon, func(*batch.Record) bool { return true })
		return kept, true, err
	case horizon > s.now:
		s.await(horizon)
		return b, false, nil
	default:
		return nil, true, nil
	}
}

func (s *sieve) siftRecords(b batch.Batch) (batch.Batch, bool, error) {
	horizon, has := b.DeleteHorizon()
	expired := has && horizon <= s.now
	keep := func(r *batch.Record) bool {
		// A record with no key is from before the topic was compacted. Kafka drops it too.
		return r.Offset >= s.end || r.Key != nil && !s.keys.superseded(r.Key, r.Offset) && (r.Value != nil || !expired)
	}

	// Most batches stay or go whole, which needs no compression.
	var kept, tombstones int32
	err := b.Each(func(r *batch.Record) error {
		if keep(r) {
			kept++
			if r.Value == nil {
				tombstones++
			}
		}
		return nil
	})
	if err != nil || kept == 0 {
		return nil, true, err
	}
	var stamp int64
	if tombstones > 0 && has {
		s.await(horizon)
	} else if tombstones > 0 && b.LastOffset() < s.end {
		// Only now is every older value of its keys sure to be gone.
		stamp = s.horizon
		s.await(stamp)
	}
	if kept == b.Count() && stamp == 0 {
		return b, false, nil
	}
	out, err := b.Filter(stamp, keep)
	return out, true, err
}

func (s *sieve) await(horizon int64) {
	if s.due == 0 || horizon < s.due {
		s.due = horizon
	}
}
