package compact

import (
	"context"
	"iter"
	"math"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// runSize bounds a run when memory does not: one changed record has all of its run written again.
const runSize = 16 * limits.MiB

// run is a stretch of a log, in memory. Its extent says which, and locates nothing.
type run struct {
	extent.Extent
	batches []batch.Batch
}

// runs yields the batches that overlap [from, to). It looks the log up afresh
// for each run, because a long pass outlasts the objects that merging releases.
func (c *Compactor) runs(ctx context.Context, p ids.Partition, from, to int64) iter.Seq2[*run, error] {
	return func(yield func(*run, error) bool) {
		for from < to {
			r, err := c.nextRun(ctx, p, from, to)
			if r == nil && err == nil || !yield(r, err) || err != nil {
				return
			}
			from = r.End
		}
	}
}

// nextRun returns nil if only a gap is left.
func (c *Compactor) nextRun(ctx context.Context, p ids.Partition, from, to int64) (*run, error) {
	log, err := c.Store.Log(ctx, p)
	if err != nil {
		return nil, err
	}
	size := max(min(c.Memory/8, runSize), 1)
	parts, err := choose(ctx, log, from, to, size)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	r := &run{Extent: extent.Join(parts)}
	inTable := parts[0].Kind == extent.Table
	if inTable {
		r.batches, err = c.Tables.Read(ctx, p, parts[0], r.Base, int(size))
	} else {
		var read [][]batch.Batch
		read, err = c.Objects.ReadAll(ctx, parts)
		// A batch that lies across the edge of two extents comes with both.
		r.batches = slices.CompactFunc(slices.Concat(read...), func(a, b batch.Batch) bool { return a.BaseOffset() == b.BaseOffset() })
	}
	// A run ends with a batch: the last may reach past the range, and a table may give less than it.
	if n := len(r.batches); n > 0 && (inTable || r.batches[n-1].LastOffset() >= r.End) {
		r.End = r.batches[n-1].LastOffset() + 1
	}
	return r, err
}

// choose returns the extents of the next run, clipped: about size bytes of segments, or one of a table.
func choose(ctx context.Context, log *metadata.Log, from, to, size int64) (parts []extent.Extent, err error) {
	// Retention drops whole extents, so old records must not keep being joined to new ones.
	window := int64(math.MaxInt64)
	if s := &log.Topic.Settings; s.Delete && s.RetentionMs >= 0 {
		window = s.RetentionMs / 8
	}
	for e, err := range log.Extents(ctx, from, to) {
		if err != nil {
			return nil, err
		}
		e = e.Clip(from, to)
		if len(parts) > 0 && (e.Kind == extent.Table || e.Bytes > size || e.LastWrite-parts[0].FirstWrite > window) {
			break
		}
		if e.Kind == extent.Table {
			return []extent.Extent{e}, nil
		}
		if e.Bytes > size {
			offsets := float64(e.End-e.Base) * float64(size) / float64(e.Bytes)
			return []extent.Extent{e.Clip(e.Base, e.Base+max(int64(offsets), 1))}, nil
		}
		parts, size = append(parts, e), size-e.Bytes
	}
	return parts, nil
}

// sift returns what stays of the run.
func (r *run) sift(s *sieve) (kept []batch.Batch, changed bool, err error) {
	aborted := indexAborts(r.Aborts)
	for _, b := range r.batches {
		out, differs, err := s.sift(b, aborted.cover(b))
		if err != nil {
			return nil, false, err
		}
		if changed = changed || differs; out != nil {
			kept = append(kept, out)
		}
	}
	// An Abort that outlived its marker would hide the producer's later records.
	return kept, changed || len(r.Aborts) > 0, nil
}
