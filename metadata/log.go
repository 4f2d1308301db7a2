package metadata

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

// Log is the flushed part of a partition as of one moment: its checkpoint with
// its owner's later flushes applied. It is the caller's own copy.
type Log struct {
	checkpoint
	Partition ids.Partition
	Topic     *Topic

	objects Objects
	stored  *checkpoint
}

// Log returns a partition's log, or ErrNoTopic. It reads the bucket only for
// the footers of flushes that this process has not seen before.
func (s *Store) Log(ctx context.Context, p ids.Partition) (*Log, error) {
	s.mirror.mu.RLock()
	topic, stored := s.mirror.topics[p.Topic], s.mirror.checkpoints[p]
	flushes := s.mirror.flushes[s.mirror.ownership(p).Owner]
	s.mirror.mu.RUnlock()
	if topic == nil || p.Index < 0 || p.Index >= topic.Partitions {
		return nil, ErrNoTopic
	}
	if stored == nil {
		stored = &checkpoint{Ownership: Ownership{Epoch: -1}}
	}
	l := &Log{checkpoint: *stored, Partition: p, Topic: topic, objects: s.objects, stored: stored}
	owned := false
	for _, f := range flushes {
		footer, err := f.footer(ctx, s.objects)
		if err != nil {
			return nil, err
		}
		slice := footer.Find(p)
		if slice == nil || slice.End <= l.End {
			continue
		}
		if slice.Base != l.End {
			return nil, fmt.Errorf("partition %s ends at %d, but its flush %s starts at %d", p, l.End, f.span.Object, slice.Base)
		}
		if !owned {
			l.extents, l.producers, owned = slices.Clone(l.extents), slices.Clone(l.producers), true
		}
		l.append(slice)
	}
	return l, nil
}

// Start returns a partition's first offset, more cheaply than Log.
func (s *Store) Start(p ids.Partition) int64 {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	if c := s.mirror.checkpoints[p]; c != nil {
		return c.Start
	}
	return 0
}

func (l *Log) append(s *extent.Slice) {
	// A transaction may have begun in earlier extents, which learn its outcome now.
	if len(s.Aborts) > 0 {
		for i := range l.extents {
			l.extents[i].Aborts = l.extents[i].WithAborts(l.extents[i].Aborts, s.Aborts)
		}
	}
	l.extents = append(l.extents, s.Extent)
	l.End, l.Stable = s.End, s.Stable
	if n := len(l.Epochs); n == 0 || l.Epochs[n-1].Epoch != s.Epoch {
		l.Epochs = append(slices.Clone(l.Epochs[max(0, n+1-limits.LeaderEpochs):]), EpochStart{s.Epoch, s.Base})
	}
	l.producers = overlay(l.producers, s.Producers)
}

// overlay puts newer into producers, which is sorted by id and which it may change.
func overlay(producers, newer []extent.Producer) []extent.Producer {
	for _, p := range newer {
		i, found := slices.BinarySearchFunc(producers, p.ID, func(p extent.Producer, id int64) int { return cmp.Compare(p.ID, id) })
		if found {
			producers[i] = p
		} else {
			producers = slices.Insert(producers, i, p)
		}
	}
	return producers
}

// Producers returns the state of the partition's producers as of End, by id.
func (l *Log) Producers(ctx context.Context) ([]extent.Producer, error) {
	var all []extent.Producer
	if l.olderProducers != nil {
		var err error
		if all, err = readPage(ctx, l.objects, *l.olderProducers, (*extent.Producer).Decode); err != nil {
			return nil, err
		}
	}
	return extent.Forget(overlay(all, l.producers), limits.PartitionProducers, time.Now()), nil
}

// Held returns the first offset that is still stored, or End. It is below Start
// while records wait for the table.
func (l *Log) Held() int64 {
	if len(l.extents) == 0 {
		return l.End
	}
	return l.extents[0].Base
}

// Recent returns the extents that the checkpoint holds itself. The older among
// them may be pages. Do not change them.
func (l *Log) Recent() []extent.Extent { return l.extents }

// Bytes returns the size of the log as Kafka batches.
func (l *Log) Bytes() (n int64) {
	for i := range l.extents {
		n += l.extents[i].Bytes
	}
	return n
}

// Extents yields the Segment and Table extents that overlap [from, to), whole
// and in order, each with all the aborts that overlap it.
func (l *Log) Extents(ctx context.Context, from, to int64) iter.Seq2[extent.Extent, error] {
	return l.Search(ctx, func(e *extent.Extent) bool { return e.Overlaps(from, to) })
}

// Search is Extents for any test that a Page extent passes whenever one of its
// leaves does. Pages that fail it are not read.
func (l *Log) Search(ctx context.Context, wanted func(*extent.Extent) bool) iter.Seq2[extent.Extent, error] {
	return func(yield func(extent.Extent, error) bool) { l.walk(ctx, l.extents, wanted, yield) }
}

func (l *Log) walk(ctx context.Context, list []extent.Extent, wanted func(*extent.Extent) bool, yield func(extent.Extent, error) bool) bool {
	for i := range list {
		e := &list[i]
		if !wanted(e) {
			continue
		}
		if e.Kind != extent.Page {
			if !yield(*e, nil) {
				return false
			}
			continue
		}
		children, err := openPage(ctx, l.objects, e)
		if err != nil {
			yield(extent.Extent{}, err)
			return false
		}
		if !l.walk(ctx, children, wanted, yield) {
			return false
		}
	}
	return true
}

// Replace makes with the extents of [base, end), whatever held those offsets.
// Offsets that retention has dropped meanwhile stay dropped.
func (l *Log) Replace(ctx context.Context, base, end int64, with ...extent.Extent) error {
	if end > l.End {
		return fmt.Errorf("partition %s ends at %d, before %d: %w", l.Partition, l.End, end, ErrConflict)
	}
	if base = max(base, l.Held()); base >= end {
		return nil
	}
	list, err := l.cut(ctx, l.extents, base, end)
	if err != nil {
		return err
	}
	for _, e := range with {
		if e.Overlaps(base, end) {
			list = append(list, e.Clip(base, end))
		}
	}
	slices.SortFunc(list, func(a, b extent.Extent) int { return cmp.Compare(a.Base, b.Base) })
	l.extents = list
	return nil
}

// Rewrite replaces exactly the adjacent extents old, or returns ErrConflict.
// The caller decides which of their aborts carry over; those that arrived since
// it read them always do.
func (l *Log) Rewrite(ctx context.Context, old []extent.Extent, with ...extent.Extent) error {
	base, end := old[0].Base, old[len(old)-1].End
	var late []extent.Abort
	i := 0
	for e, err := range l.Extents(ctx, base, end) {
		if err != nil {
			return err
		}
		if i == len(old) || !sameRecords(&e, &old[i]) {
			return ErrConflict
		}
		late = append(late, e.WithAborts(old[i].Aborts, e.Aborts)[len(old[i].Aborts):]...)
		i++
	}
	if i != len(old) {
		return ErrConflict
	}
	with = slices.Clone(with)
	for i := range with {
		with[i].Aborts = with[i].WithAborts(with[i].Aborts, late)
	}
	return l.Replace(ctx, base, end, with...)
}

func sameRecords(a, b *extent.Extent) bool {
	return a.Kind == b.Kind && a.Base == b.Base && a.End == b.End && a.Span == b.Span && slices.Equal(a.Files, b.Files)
}

// Trim raises Start to the offset, and drops what neither Fetch nor the table needs.
func (l *Log) Trim(ctx context.Context, start int64) error {
	l.Start = max(l.Start, min(start, l.End))
	for len(l.Epochs) > 1 && l.Epochs[1].Offset <= l.Start {
		l.Epochs = l.Epochs[1:]
	}
	return l.Replace(ctx, 0, l.Needed())
}

// Needed returns the first offset that Fetch or the table still needs.
func (l *Log) Needed() int64 {
	if l.Topic.Settings.Table.On() {
		return min(l.Start, l.TableEnd)
	}
	return l.Start
}

// cut returns a new list without the offsets [base, end). It opens only the
// pages that lie across an edge.
func (l *Log) cut(ctx context.Context, list []extent.Extent, base, end int64) ([]extent.Extent, error) {
	var kept []extent.Extent
	for _, e := range list {
		switch {
		case !e.Overlaps(base, end):
			kept = append(kept, e)
		case base <= e.Base && e.End <= end:
		case e.Kind == extent.Page:
			children, err := openPage(ctx, l.objects, &e)
			if err == nil {
				children, err = l.cut(ctx, children, base, end)
			}
			if err != nil {
				return nil, err
			}
			kept = append(kept, children...)
		default:
			if e.Base < base {
				kept = append(kept, e.Clip(e.Base, base))
			}
			if end < e.End {
				kept = append(kept, e.Clip(end, e.End))
			}
		}
	}
	return kept, nil
}
