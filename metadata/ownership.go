package metadata

import (
	"context"
	"slices"

	"github.com/tarn/tarn/internal/ids"
)

// Ownership returns who owns a partition.
func (s *Store) Ownership(p ids.Partition) Ownership {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.ownership(p)
}

// OwnedBy returns the partitions that a writer owns, in order.
func (s *Store) OwnedBy(w ids.Writer) []ids.Partition {
	var owned []ids.Partition
	s.mirror.mu.RLock()
	for p, c := range s.mirror.checkpoints {
		if c.Owner == w {
			owned = append(owned, p)
		}
	}
	s.mirror.mu.RUnlock()
	slices.SortFunc(owned, ids.Partition.Compare)
	return owned
}

// Move is a wish that a partition go to a writer.
type Move struct {
	Partition ids.Partition
	To        ids.Writer
	// Pin marks an operator's wish, which balancing does not undo.
	Pin bool
}

// Place gives partitions that have no owner to their writers, and asks the
// owners of the others to hand them over. A move to the present owner calls off
// an earlier one.
func (w *Writer) Place(ctx context.Context, moves []Move) error {
	// A restore must know every partition that has records, whatever became of its maker.
	if slices.ContainsFunc(moves, func(m Move) bool { return w.store.Ownership(m.Partition) == Ownership{} }) {
		if err := w.store.Preserve(ctx); err != nil {
			return err
		}
	}
	edits := make([]Edit, len(moves))
	for i, move := range moves {
		edits[i] = Edit{move.Partition, func(l *Log) error {
			if l.Topic.Deleted {
				return ErrConflict
			}
			l.MoveTo, l.Pinned = move.To, move.Pin
			switch l.Owner {
			case 0:
				w.passOn(l)
			case move.To:
				l.MoveTo = 0
			}
			return nil
		}}
	}
	return w.Swap(ctx, nil, edits)
}

// Release ends from's ownership of the partitions. Each goes to the writer that
// it was to move to, if that one still runs, or else to nobody. All that from
// will ever acknowledge for them must be in a committed flush.
func (w *Writer) Release(ctx context.Context, from ids.Writer, partitions []ids.Partition) error {
	edits := make([]Edit, len(partitions))
	for i, p := range partitions {
		edits[i] = Edit{p, func(l *Log) error {
			if l.Owner != from {
				return ErrConflict
			}
			w.passOn(l)
			return nil
		}}
	}
	return w.Swap(ctx, nil, edits)
}

// passOn makes MoveTo the owner, in a new epoch.
func (w *Writer) passOn(l *Log) {
	if next, _ := w.store.WriterInfo(l.MoveTo); next.Active() && !l.Topic.Deleted {
		l.Ownership = Ownership{Owner: next.ID, Epoch: l.Epoch + 1, Pinned: l.Pinned}
	} else {
		l.Ownership = Ownership{Epoch: l.Epoch}
	}
}
