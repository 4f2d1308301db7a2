package worker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// plan is what one round will read.
type plan struct {
	// parts are sorted by partition.
	parts []*part
	bytes int64
	// full is set if there was more than fits, and next is then the partition to go on with.
	full bool
	next int32
}

// part is the offsets [base, end) of one partition. All their transactions have ended.
type part struct {
	partition int32
	base, end int64
	extents   []extent.Extent
	// whole is the end of the last extent, if the plan had to cut that short.
	whole int64
	// abandoned are transactions that will never end, because the topic is deleted.
	abandoned []extent.Abort
}

// rebuiltExpansion allows for rows that come back less compressed than they were produced.
const rebuiltExpansion = 4

func (c *converter) plan(ctx context.Context, v *view, state *metadata.TableState) (*plan, error) {
	p, limit := &plan{next: c.first}, c.roundInput()
	if v.topic.Settings.Table.Keyed() {
		limit /= 4 // its round takes one buffer of rows, and would read the rest again
	}
	for i := int32(0); i < v.topic.Partitions && !p.full; i++ {
		id := ids.Partition{Topic: c.key.Topic, Index: (c.first + i) % v.topic.Partitions}
		if assign(v.workers, id.Topic, id.Index) != c.writer.ID() {
			continue
		}
		log, err := c.store.Log(ctx, id)
		if errors.Is(err, metadata.ErrNoTopic) || err == nil && !c.fills(log.Topic) {
			return &plan{}, nil // the view is behind
		} else if err != nil {
			return nil, err
		}
		// Held, not Start: retention and DeleteRecords keep what the table lacks.
		converted := state.Converted.Get(id.Index)
		next := &part{partition: id.Index, base: max(converted, log.Held()), end: max(log.Stable, log.Held())}
		if log.Topic.Deleted && log.Owner == 0 && log.Stable < log.End {
			producers, err := log.Producers(ctx)
			if err != nil {
				return nil, err
			}
			next.end, next.abandoned = log.End, openTransactions(producers)
		}
		if next.end <= converted {
			continue
		}
		if err := p.add(ctx, log, next, limit); err != nil {
			return nil, err
		}
		p.next = id.Index + 1
	}
	slices.SortFunc(p.parts, func(a, b *part) int { return cmp.Compare(a.partition, b.partition) })
	return p, nil
}

// add takes as much of the part as fits in limit, and always something.
func (p *plan) add(ctx context.Context, log *metadata.Log, next *part, limit int64) error {
	p.parts = append(p.parts, next)
	for e, err := range log.Extents(ctx, next.base, next.end) {
		if err != nil {
			return err
		}
		e = e.Clip(next.base, next.end)
		size := e.Bytes
		if e.Kind == extent.Table {
			size *= rebuiltExpansion
		}
		if room := limit - p.bytes; size >= room {
			offsets := max(1, int64(float64(e.End-e.Base)*float64(room)/float64(size)))
			next.whole, next.end = e.End, min(e.End, e.Base+offsets)
			next.extents = append(next.extents, e.Clip(next.base, next.end))
			p.bytes, p.full = limit, true
			return nil
		}
		next.extents, p.bytes = append(next.extents, e), p.bytes+size
	}
	return nil
}

func openTransactions(producers []extent.Producer) []extent.Abort {
	var open []extent.Abort
	for _, p := range producers {
		if p.TxnFirst >= 0 {
			open = append(open, extent.Abort{ProducerID: p.ID, First: p.TxnFirst, Last: math.MaxInt64})
		}
	}
	return open
}

// read returns the committed batches of each part.
func (c *converter) read(ctx context.Context, p *plan) ([]rows.Run, error) {
	var inSegments []extent.Extent
	for _, part := range p.parts {
		for _, e := range part.extents {
			if e.Kind == extent.Segment {
				inSegments = append(inSegments, e)
			}
		}
	}
	loaded, err := c.Objects.ReadAll(ctx, inSegments)
	if err != nil {
		return nil, err
	}

	runs := make([]rows.Run, len(p.parts))
	for i, part := range p.parts {
		run := rows.Run{Partition: part.partition, Base: part.base, End: part.end}
		for _, e := range part.extents {
			var batches []batch.Batch
			if e.Kind == extent.Segment {
				batches, loaded = loaded[0], loaded[1:]
			} else if batches, err = c.rebuild(ctx, part.partition, e); err != nil {
				return nil, err
			}
			for _, b := range batches {
				// Where the plan's cut fell inside a batch, the round takes the rest of that batch too.
				run.End = max(run.End, min(b.LastOffset()+1, part.whole))
				if b.Control() || aborted(b, e.Aborts) || aborted(b, part.abandoned) {
					continue
				}
				if b, err = within(b, e.Base, max(e.End, part.wholeOf(e))); err != nil {
					return nil, err
				} else if b != nil {
					run.Batches = append(run.Batches, b)
				}
			}
		}
		runs[i] = run
	}
	return runs, nil
}

// wholeOf returns where e ended before the plan cut it.
func (p *part) wholeOf(e extent.Extent) int64 {
	if e.End == p.end {
		return p.whole
	}
	return e.End
}

// within returns the batch's records in [base, end), or nil. Two neighbouring
// extents can each hold the whole of a batch that they share.
func within(b batch.Batch, base, end int64) (batch.Batch, error) {
	if b.BaseOffset() >= base && b.LastOffset() < end {
		return b, nil
	}
	return b.Filter(0, func(r *batch.Record) bool { return base <= r.Offset && r.Offset < end })
}

func (c *converter) rebuild(ctx context.Context, partition int32, e extent.Extent) ([]batch.Batch, error) {
	var all []batch.Batch
	for offset := e.Base; offset < e.End; {
		batches, err := c.Rows.Read(ctx, partition, e, offset, 4*limits.MiB)
		if err != nil || len(batches) == 0 {
			return all, err
		}
		all, offset = append(all, batches...), batches[len(batches)-1].LastOffset()+1
	}
	return all, nil
}

func aborted(b batch.Batch, aborts []extent.Abort) bool {
	return b.Transactional() && slices.ContainsFunc(aborts, func(a extent.Abort) bool {
		return a.ProducerID == b.ProducerID() && a.First <= b.LastOffset() && b.BaseOffset() <= a.Last
	})
}

// summary returns the Table extent, still without files, for the part's offsets before end.
func (p *part) summary(end int64) extent.Extent {
	sum := extent.Extent{Kind: extent.Table, Base: p.base, End: end, MaxTimestamp: -1}
	for i, e := range p.extents {
		if !e.Overlaps(p.base, end) {
			break
		}
		if i == 0 {
			sum.FirstWrite = e.FirstWrite
		}
		sum.Bytes += e.Clip(p.base, end).Bytes
		sum.MaxTimestamp, sum.LastWrite = max(sum.MaxTimestamp, e.MaxTimestamp), max(sum.LastWrite, e.LastWrite)
	}
	return sum
}
