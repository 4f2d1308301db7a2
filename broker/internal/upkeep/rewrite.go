package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// rewrittenSegment is the most that a rewrite puts in one object.
const rewrittenSegment = 128 * limits.MiB

// run is adjacent Segment extents of one partition, which are to become one.
type run struct {
	partition ids.Partition
	extents   []extent.Extent
}

// rewrite copies the runs into new segments, which partitions share, and swaps them in.
func (k *Keeper) rewrite(ctx context.Context, runs []run) error {
	slices.SortFunc(runs, func(a, b run) int {
		if order := a.partition.Compare(b.partition); order != 0 {
			return order
		}
		return int(a.extents[0].Base - b.extents[0].Base)
	})
	var errs []error
	for len(runs) > 0 && len(errs) < 3 { // one damaged segment must not stop the rest, nor an outage last
		n, size := 0, int64(0)
		for ; n < len(runs); n++ {
			for _, e := range runs[n].extents {
				size += e.Span.Len
			}
			if n > 0 && size > min(k.Memory, rewrittenSegment) {
				break
			}
		}
		if err := k.rewriteSegment(ctx, runs[:n]); err != nil {
			errs = append(errs, err)
		}
		runs = runs[n:]
	}
	return errors.Join(errs...)
}

func (k *Keeper) rewriteSegment(ctx context.Context, runs []run) error {
	k.rewriting.Lock()
	defer k.rewriting.Unlock()
	var sources []extent.Extent
	for _, r := range runs {
		sources = append(sources, r.extents...)
	}
	read, err := k.Objects.ReadAll(ctx, sources)
	if err != nil {
		return err
	}

	footer := &extent.Footer{Origin: extent.Rewrite, Writer: k.Writer.ID()}
	var data [][]batch.Batch
	// outputs holds each run's slice, or -1 if it has no batch left.
	outputs := make([]int, len(runs))
	for i, r := range runs {
		var batches []batch.Batch
		for _, b := range slices.Concat(read[:len(r.extents)]...) {
			// A batch that lies across the edge of two extents comes with both.
			if len(batches) == 0 || b.LastOffset() > batches[len(batches)-1].LastOffset() {
				batches = append(batches, b)
			}
		}
		if read, outputs[i] = read[len(r.extents):], -1; len(batches) > 0 {
			joined := extent.Join(r.extents)
			joined.Bytes = 0 // that of a clipped extent was an estimate
			for _, b := range batches {
				joined.Bytes += int64(len(b))
			}
			outputs[i], data = len(data), append(data, batches)
			footer.Slices = append(footer.Slices, extent.Slice{Partition: r.partition, Extent: joined, Epoch: batches[len(batches)-1].LeaderEpoch()})
		}
	}
	id := k.Writer.NewObject()
	defer k.Writer.Settle(id)
	if _, err := k.Objects.WriteSegment(ctx, id, footer, data); err != nil {
		return err
	}

	var edits []metadata.Edit
	for first, end := 0, 0; first < len(runs); first = end {
		for end < len(runs) && runs[end].partition == runs[first].partition {
			end++
		}
		mine, slots := runs[first:end], outputs[first:end]
		edits = append(edits, metadata.Edit{Partition: mine[0].partition, Change: func(l *metadata.Log) error {
			for i, r := range mine {
				var with []extent.Extent
				if slots[i] >= 0 {
					with = append(with, footer.Slices[slots[i]].Extent)
				}
				// A run that has changed meanwhile is left, and its copy is dead weight.
				if err := l.Rewrite(ctx, r.extents, with...); err != nil && !errors.Is(err, metadata.ErrConflict) {
					return err
				}
			}
			return nil
		}})
	}
	return k.Writer.Swap(ctx, []ids.Object{id}, edits)
}
