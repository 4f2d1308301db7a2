package metadata

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/wire"
)

// Mark says how far a writer's WAL has been replaced by segments.
type Mark struct {
	Flushes uint64 `json:"flushes"`
	// NextEntry is the first entry that no flush holds.
	NextEntry uint64 `json:"nextEntry"`
	// Recovered is set by the last flush, which a survivor makes.
	Recovered bool `json:"recovered,omitempty"`
}

// flush is a segment whose slices the checkpoints may not hold yet. Its key's
// value is version:u8 and the span of its footer.
type flush struct {
	number uint64
	span   extent.Span
	loaded atomic.Pointer[extent.Footer]
}

func decodeFlush(value []byte) (span extent.Span, err error) {
	r := wire.NewReader(value)
	r.Version("flush record", checkpointFormat)
	span.Decode(r)
	return span, r.Close()
}

func (f *flush) footer(ctx context.Context, objects Objects) (*extent.Footer, error) {
	if footer := f.loaded.Load(); footer != nil {
		return footer, nil
	}
	footer, err := objects.ReadFooter(ctx, f.span)
	if err == nil {
		f.loaded.Store(footer)
	}
	return footer, err
}

// Mark reads a writer's mark. It returns ErrConflict if the writer has been removed.
func (s *Store) Mark(ctx context.Context, id ids.Writer) (mark Mark, err error) {
	revision, err := s.getJSON(ctx, markKey(id), &mark)
	if err == nil && revision == 0 {
		err = ErrConflict
	}
	return mark, err
}

// CommitFlush records a segment as the flush after the mark of footer.Writer,
// with one write whatever it holds, and returns the new mark. A footer with no
// slices only moves the mark.
//
// After an unknown outcome, call it again with the same arguments. Any other
// flush of the same mark loses with ErrConflict, so that many may recover one
// writer.
func (w *Writer) CommitFlush(ctx context.Context, after Mark, footer *extent.Footer, span extent.Span) (Mark, error) {
	s, of := w.store, footer.Writer
	next := Mark{Flushes: after.Flushes + 1, NextEntry: footer.EndEntry, Recovered: footer.Origin == extent.Recovery}
	ops := []clientv3.Op{putJSON(markKey(of), next)}
	var objects []ids.Object
	if len(footer.Slices) > 0 {
		value := wire.Writer{Buf: []byte{checkpointFormat}}
		span.Encode(&value)
		ops, objects = append(ops, clientv3.OpPut(flushKey(of, next.Flushes), string(value.Buf))), []ids.Object{span.Object}
	}
	same := clientv3.Compare(clientv3.Value(markKey(of)), "=", string(putJSON("", after).ValueBytes()))
	err := w.apply(ctx, "flush", objects, []clientv3.Cmp{same}, ops...)
	if errors.Is(err, ErrConflict) && of == w.id {
		// Nobody else moves an unfenced writer's mark, so this is an earlier attempt's work.
		var now Mark
		if now, err = s.Mark(ctx, of); err == nil && now != next {
			err = fmt.Errorf("the flush mark is %+v, not %+v: %w", now, next, ErrFenced)
		}
		if err == nil {
			err = s.Sync(ctx)
		}
	}
	if err != nil {
		return after, err
	}
	for _, f := range s.unfolded(of) {
		if f.span == span {
			f.loaded.Store(footer)
		}
	}
	return next, nil
}

func (s *Store) unfolded(id ids.Writer) []*flush {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.flushes[id]
}

// Unfolded returns how many of a writer's flushes wait for Fold.
func (s *Store) Unfolded(id ids.Writer) int { return len(s.unfolded(id)) }

// Flushed returns the partitions in a writer's unfolded flushes, in order.
func (s *Store) Flushed(ctx context.Context, id ids.Writer) ([]ids.Partition, error) {
	return s.partitionsIn(ctx, s.unfolded(id))
}

func (s *Store) partitionsIn(ctx context.Context, flushes []*flush) ([]ids.Partition, error) {
	partitions := map[ids.Partition]struct{}{}
	for _, f := range flushes {
		footer, err := f.footer(ctx, s.objects)
		if err != nil {
			return nil, err
		}
		for i := range footer.Slices {
			partitions[footer.Slices[i].Partition] = struct{}{}
		}
	}
	return slices.SortedFunc(maps.Keys(partitions), ids.Partition.Compare), nil
}

// Fold moves a writer's flushes into the checkpoints, and deletes their records.
func (w *Writer) Fold(ctx context.Context, id ids.Writer) error {
	flushes := w.store.unfolded(id)
	if len(flushes) == 0 {
		return nil
	}
	partitions, err := w.store.partitionsIn(ctx, flushes)
	if err != nil {
		return err
	}
	edits := make([]Edit, len(partitions))
	for i, p := range partitions {
		edits[i] = Edit{p, func(*Log) error { return nil }} // a log includes its flushes already
	}
	if err := w.Swap(ctx, nil, edits); err != nil {
		return err
	}
	end := flushKey(id, flushes[len(flushes)-1].number+1)
	return w.apply(ctx, "fold", nil, nil, clientv3.OpDelete(flushPrefix(id), clientv3.WithRange(end)))
}
