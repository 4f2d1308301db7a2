package owner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

// Remains is what segments and the WAL hold beyond a backup of etcd. Nothing
// says which of it was committed, but that can be worked out:
//
//  1. In one epoch an offset has one batch, whoever wrote it down.
//  2. An epoch begins where the committed log ended, so it cuts off whatever
//     lower ones hold from there on.
//  3. What is left and was never acknowledged does no harm: its producer was
//     told nothing.
type Remains struct {
	slices  map[ids.Partition][]extent.Slice
	batches map[ids.Partition][]batch.Batch
}

// NewRemains returns an empty set.
func NewRemains() *Remains {
	return &Remains{slices: map[ids.Partition][]extent.Slice{}, batches: map[ids.Partition][]batch.Batch{}}
}

// AddSegment takes a segment's footer.
func (r *Remains) AddSegment(f *extent.Footer) {
	if f.Origin == extent.Rewrite {
		return // what it replaces is still there
	}
	for _, s := range f.Slices {
		r.slices[s.Partition] = append(r.slices[s.Partition], s)
	}
}

// AddEntry takes a WAL entry, and keeps its bytes.
func (r *Remains) AddEntry(payload []byte) error {
	id, b, err := decodeEntry(payload)
	if err == nil {
		r.batches[id] = append(r.batches[id], b)
	}
	return err
}

// Partitions returns those of which there are remains.
func (r *Remains) Partitions() []ids.Partition {
	all := slices.AppendSeq(slices.Collect(maps.Keys(r.slices)), maps.Keys(r.batches))
	slices.SortFunc(all, ids.Partition.Compare)
	return slices.Compact(all)
}

// Gap is a run of offsets that were written, and are nowhere.
type Gap struct{ From, To int64 }

// Sequel is how a partition's log goes on.
type Sequel struct {
	// Slices are in the bucket.
	Slices []extent.Slice
	// Tail follows them, and has to be stored: TailBatches are its bytes.
	Tail        extent.Slice
	TailBatches []batch.Batch
	Gaps        []Gap
}

// RollForward works out what follows a partition's restored log.
func (r *Remains) RollForward(ctx context.Context, log *metadata.Log) (Sequel, error) {
	var sequel Sequel
	var tail []batch.Batch
	sequel.Slices, tail, sequel.Gaps = follow(log.End, log.Ownership, r.slices[log.Partition], r.batches[log.Partition])
	if len(tail) == 0 {
		return sequel, nil
	}
	producers, err := log.Producers(ctx)
	if err != nil {
		return sequel, fmt.Errorf("the producers of partition %s: %w", log.Partition, err)
	}
	for _, s := range sequel.Slices {
		producers = append(producers, s.Producers...)
	}
	latest := map[int64]extent.Producer{}
	for _, p := range producers {
		latest[p.ID] = p
	}
	seq, now := newSequencer(log.Partition, tail[0].BaseOffset(), slices.Collect(maps.Values(latest))), time.Now().UnixMilli()
	run := make([]*appended, len(tail))
	for i, b := range tail {
		run[i] = seq.apply(b, now)
	}
	sequel.Tail, sequel.TailBatches = sliceOf(run)
	return sequel, nil
}

// follow picks the slices, and then the batches, that continue a log from end.
func follow(end int64, own metadata.Ownership, found []extent.Slice, batches []batch.Batch) (chain []extent.Slice, tail []batch.Batch, gaps []Gap) {
	// The backup's own epoch may have gone on, unless its owner had let go.
	least := own.Epoch
	if own.Owner == 0 {
		least++
	}
	starts := map[int32]int64{}
	begins := func(epoch int32, offset int64) {
		if start, known := starts[epoch]; epoch >= least && (!known || offset < start) {
			starts[epoch] = offset
		}
	}
	for _, s := range found {
		begins(s.Epoch, s.Base)
	}
	for _, b := range batches {
		begins(b.LeaderEpoch(), b.BaseOffset())
	}
	takes := func(epoch int32, base, past int64) bool {
		cut := int64(math.MaxInt64)
		for later, start := range starts {
			if later > epoch {
				cut = min(cut, start)
			}
		}
		if epoch < least || base < end || past > cut {
			return false
		}
		if base > end {
			gaps = append(gaps, Gap{end, base})
		}
		end = past
		return true
	}

	// Of slices that begin together, each is the start of the longest.
	slices.SortFunc(found, func(a, b extent.Slice) int { return cmp.Or(cmp.Compare(a.Base, b.Base), cmp.Compare(b.End, a.End)) })
	for _, s := range found {
		if takes(s.Epoch, s.Base, s.End) {
			chain = append(chain, s)
		}
	}
	slices.SortFunc(batches, func(a, b batch.Batch) int { return cmp.Compare(a.BaseOffset(), b.BaseOffset()) })
	for _, b := range batches {
		if takes(b.LeaderEpoch(), b.BaseOffset(), b.LastOffset()+1) {
			tail = append(tail, b)
		}
	}
	return chain, tail, gaps
}
