package compact

import (
	"context"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

// pass is what one partition has waiting in an output.
type pass struct {
	partition ids.Partition
	epoch     int32
	// end is the next CleanEnd, and due the next CleanDue once the pass is finished.
	end, due int64
	finished bool

	replacements []replacement
	// refused says that the last swap left the partition as it was.
	refused bool
}

// replacement gives the offsets [base, end) to a slice of the next segment, or to none if that is negative.
type replacement struct {
	base, end int64
	slice     int
}

// output gathers rewritten runs, so that small partitions share a PUT and an etcd write.
type output struct {
	*Compactor
	passes  []*pass
	slices  []extent.Slice
	batches [][]batch.Batch
	bytes   int64
}

func (o *output) enlist(p *pass) {
	if n := len(o.passes); n == 0 || o.passes[n-1] != p {
		o.passes = append(o.passes, p)
	}
}

// replace has kept take the place of old. After an error the pass must end.
func (o *output) replace(ctx context.Context, p *pass, old extent.Extent, kept []batch.Batch) error {
	o.enlist(p)
	r := replacement{base: old.Base, end: old.End, slice: -1}
	if len(kept) > 0 {
		e := extent.Extent{Base: old.Base, End: old.End, MaxTimestamp: -1, FirstWrite: old.FirstWrite, LastWrite: old.LastWrite}
		for i, b := range kept {
			kept[i] = slices.Clone(b) // or one small batch would hold its whole run in memory
			e.Bytes, e.MaxTimestamp = e.Bytes+int64(len(b)), max(e.MaxTimestamp, b.MaxTimestamp())
		}
		r.slice, o.bytes = len(o.slices), o.bytes+e.Bytes
		o.slices = append(o.slices, extent.Slice{Partition: p.partition, Extent: e, Epoch: p.epoch, Stable: e.End})
		o.batches = append(o.batches, kept)
	}
	if p.replacements = append(p.replacements, r); o.bytes < o.Memory/4 {
		return nil
	}
	if err := o.flush(ctx); err != nil || !p.refused {
		return err
	}
	return metadata.ErrConflict
}

func (o *output) finish(p *pass, due int64) {
	o.enlist(p)
	p.finished, p.due = true, due
}

// flush writes one segment, swaps its slices in, and empties the output, even if it fails.
func (o *output) flush(ctx context.Context) error {
	passes, batches := o.passes, o.batches
	footer := &extent.Footer{Origin: extent.Rewrite, Writer: o.Writer.ID(), Slices: o.slices}
	*o = output{Compactor: o.Compactor}

	var objects []ids.Object
	if len(batches) > 0 {
		objects = append(objects, o.Writer.NewObject())
		defer o.Writer.Settle(objects...)
		if _, err := o.Objects.WriteSegment(ctx, objects[0], footer, batches); err != nil {
			return err
		}
	}
	edits := make([]metadata.Edit, len(passes))
	for i, p := range passes {
		replacements := p.replacements
		p.replacements, p.refused = nil, true
		edits[i] = metadata.Edit{Partition: p.partition, Change: func(l *metadata.Log) error {
			if p.refused = l.Owner != o.Writer.ID() || l.Epoch != p.epoch || !l.Topic.Settings.Compact || ceiling(l) < p.end; p.refused {
				return metadata.ErrConflict
			}
			for _, r := range replacements {
				var with []extent.Extent
				if r.slice >= 0 {
					with = append(with, footer.Slices[r.slice].Extent)
				}
				if err := l.Replace(ctx, r.base, r.end, with...); err != nil {
					return err
				}
			}
			if p.finished {
				l.CleanEnd, l.CleanDue = p.end, p.due
			}
			return nil
		}}
	}
	return o.Writer.Swap(ctx, objects, edits)
}
