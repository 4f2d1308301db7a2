package owner

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
)

// slice groups batches, given in the order of their appends, into a segment's
// slices. A flush and a recovery of the same batches give the same slices.
func slice(all []*appended) (sliced []extent.Slice, batches [][]batch.Batch) {
	byPartition := map[ids.Partition][]*appended{}
	for _, a := range all {
		byPartition[a.id] = append(byPartition[a.id], a)
	}
	sliced, batches = make([]extent.Slice, len(byPartition)), make([][]batch.Batch, len(byPartition))
	for i, id := range slices.SortedFunc(maps.Keys(byPartition), ids.Partition.Compare) {
		sliced[i], batches[i] = sliceOf(byPartition[id])
	}
	return sliced, batches
}

func sliceOf(run []*appended) (extent.Slice, []batch.Batch) {
	first, last := run[0], run[len(run)-1]
	s := extent.Slice{
		Partition: first.id, Epoch: last.batch.LeaderEpoch(), Stable: last.stable,
		Extent: extent.Extent{
			Kind: extent.Segment, Base: first.batch.BaseOffset(), End: last.end,
			MaxTimestamp: -1, FirstWrite: first.at, LastWrite: last.at,
		},
	}
	batches := make([]batch.Batch, len(run))
	producers := map[int64]*extent.Producer{}
	for i, a := range run {
		batches[i] = a.batch
		s.Bytes += int64(len(a.batch))
		s.MaxTimestamp = max(s.MaxTimestamp, a.batch.MaxTimestamp())
		if a.abort != nil {
			s.Aborts = append(s.Aborts, *a.abort)
		}
		if a.producer != nil {
			producers[a.producer.ID] = a.producer
		}
	}
	for _, p := range producers {
		s.Producers = append(s.Producers, *p)
	}
	slices.SortFunc(s.Producers, func(a, b extent.Producer) int { return cmp.Compare(a.ID, b.ID) })
	return s, batches
}
