package objstore

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

const (
	// bulkReads is how many GETs one ReadAll has in flight.
	bulkReads = 8
	// bulkSize is the size past which a GET takes in no further range.
	bulkSize = 32 * limits.MiB
	// bulkSlack is how many unwanted bytes any GET may span, beyond one for every four wanted.
	bulkSlack = 64 * limits.KiB
)

// want is the range of an object that one extent needs.
type want struct {
	extent   *extent.Extent
	pos, end int64
	// blocks is nil if the range is a whole slice, with its index.
	blocks []block
	out    *[]batch.Batch
}

// ReadAll returns the batches that overlap each of the Segment extents. It is
// for background jobs: it keeps their bytes out of the cache, and reads
// neighbours in an object with one GET.
func (s *Store) ReadAll(ctx context.Context, extents []extent.Extent) ([][]batch.Batch, error) {
	out := make([][]batch.Batch, len(extents))
	wants := make([]want, len(extents))
	plans, planCtx := errgroup.WithContext(ctx)
	plans.SetLimit(bulkReads)
	for i := range extents {
		e, w := &extents[i], &wants[i]
		*w = want{extent: e, pos: e.Span.Pos, end: e.Span.Pos + e.Span.Len, out: &out[i]}
		if e.Span.IndexLen == 0 {
			w.blocks = onlyBlock(e)
		} else if e.Bytes < e.Span.Len-e.Span.Len/8 {
			plans.Go(func() error { return s.narrow(planCtx, w) })
		}
	}
	if err := plans.Wait(); err != nil {
		return nil, err
	}
	wants = slices.DeleteFunc(wants, func(w want) bool { return w.pos == w.end })
	slices.SortFunc(wants, func(a, b want) int {
		return cmp.Or(a.extent.Span.Object.Compare(b.extent.Span.Object), cmp.Compare(a.pos, b.pos))
	})

	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(bulkReads)
	for len(wants) > 0 {
		n, end := neighbours(wants)
		group := wants[:n]
		reads.Go(func() error { return s.readGroup(ctx, group, end) })
		wants = wants[n:]
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return out, nil
}

// narrow spends a GET on the index, to leave out the blocks that a clipped extent does not need.
func (s *Store) narrow(ctx context.Context, w *want) error {
	blocks, err := s.blocks(ctx, w.extent)
	if w.blocks = within(blocks, w.extent.Base, w.extent.End); err != nil || len(w.blocks) == 0 {
		w.end = w.pos
		return err
	}
	last := w.blocks[len(w.blocks)-1]
	w.pos, w.end = w.blocks[0].pos, last.pos+last.len
	return nil
}

// neighbours returns how many of the sorted wants one GET should serve, and where it ends.
func neighbours(wants []want) (n int, end int64) {
	first := wants[0]
	end = first.end
	var skipped int64
	for n = 1; n < len(wants); n++ {
		w := wants[n]
		skipped += max(w.pos-end, 0)
		if w.extent.Span.Object != first.extent.Span.Object || end-first.pos >= bulkSize || skipped > bulkSlack+(w.end-first.pos-skipped)/4 {
			break
		}
		end = max(end, w.end)
	}
	return n, end
}

func (s *Store) readGroup(ctx context.Context, group []want, end int64) error {
	id, pos := group[0].extent.Span.Object, group[0].pos
	data, err := s.bucket.Get(ctx, SegmentName(id), pos, end-pos)
	if err != nil {
		return err
	}
	for _, w := range group {
		if *w.out, err = s.extract(id, data, pos, w); err != nil {
			return err
		}
	}
	return nil
}

// extract returns w's batches out of data that was read from pos.
func (s *Store) extract(id ids.Object, data []byte, pos int64, w want) (batches []batch.Batch, err error) {
	e := w.extent
	if w.blocks == nil {
		index, err := s.cut(id, data, pos, indexBlock(e.Span))
		if err != nil {
			return nil, err
		}
		if w.blocks, err = decodeIndex(e.Span, index); err != nil {
			return nil, failure(s.bucket, "read an index of", SegmentName(id), err)
		}
	}
	for _, b := range within(w.blocks, e.Base, e.End) {
		verified, err := s.cut(id, data, pos, b)
		if err != nil {
			return nil, err
		}
		if batches, err = appendBatches(batches, verified, e.Base, e.End); err != nil {
			return nil, s.malformed(id, err)
		}
	}
	return batches, nil
}
