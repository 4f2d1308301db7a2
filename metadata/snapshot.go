package metadata

import (
	"context"
	"maps"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
)

// Snapshot is every reference to the bucket as of one etcd revision. An object
// that it calls settled and does not refer to is garbage for good.
type Snapshot struct {
	objects     Objects
	lastWriter  ids.Writer
	floors      map[ids.Writer]uint64
	flushes     map[ids.Writer][]*flush
	checkpoints map[ids.Partition]*checkpoint
}

// Snapshot returns the references as of a moment after the call began.
func (s *Store) Snapshot(ctx context.Context) (*Snapshot, error) {
	if err := s.Sync(ctx); err != nil {
		return nil, err
	}
	m := s.mirror
	m.mu.RLock()
	defer m.mu.RUnlock()
	return &Snapshot{
		objects: s.objects, lastWriter: m.lastWriter,
		floors: maps.Clone(m.floors), flushes: maps.Clone(m.flushes), checkpoints: maps.Clone(m.checkpoints),
	}, nil
}

// Settled reports whether etcd would refuse to start referring to the object.
func (s *Snapshot) Settled(id ids.Object) bool {
	if floor, open := s.floors[id.Writer]; open {
		return id.Seq < floor
	}
	return id.Writer <= s.lastWriter
}

// Walk calls visit for every extent of every checkpoint, pages included. After
// an error the walk is incomplete, and proves nothing absent.
func (s *Snapshot) Walk(ctx context.Context, visit func(ids.Partition, *extent.Extent)) error {
	for p, c := range s.checkpoints {
		l := Log{checkpoint: *c, objects: s.objects}
		for _, err := range l.Search(ctx, func(e *extent.Extent) bool { visit(p, e); return e.Kind == extent.Page }) {
			return err // only an error is yielded, as no leaf is wanted
		}
	}
	return nil
}

// Pinned returns the objects under segments/ that are needed though no extent
// may refer to them: unfolded flushes, and pages of producer state.
func (s *Snapshot) Pinned() []ids.Object {
	var pinned []ids.Object
	for _, flushes := range s.flushes {
		for _, f := range flushes {
			pinned = append(pinned, f.span.Object)
		}
	}
	for _, c := range s.checkpoints {
		if c.olderProducers != nil {
			pinned = append(pinned, c.olderProducers.Object)
		}
	}
	return pinned
}
