package worker

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
)

// shelf is the older part of the list of hot rounds, which lives in the bucket
// so that etcd's size does not follow tarn.table.hot.ms.
type shelf struct {
	id   ids.Object
	refs []metadata.Round
}

// lastShelf saves reading the same shelf for each round that leaves it.
type lastShelf = atomic.Pointer[shelf]

// hotRounds returns the rounds that both tables have and the log has not yet swapped, oldest first.
func (j *job) hotRounds(ctx context.Context, state *metadata.TableState) ([]metadata.Round, error) {
	if state.Shelf == nil {
		return state.Hot, nil
	}
	s := j.shelf.Load()
	if s == nil || s.id != *state.Shelf {
		s = &shelf{id: *state.Shelf}
		name := j.sides()[0].dir.Name(layout.Shelf, s.id, 0)
		data, err := j.bucket.Get(ctx, name, 0, -1)
		if err == nil {
			s.refs, err = round.DecodeShelf(data)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		j.shelf.Store(s)
	}
	return after(slices.Concat(s.refs, state.Hot), state.Swapped), nil
}

// shelve moves the hot rounds out of etcd, if there are enough of them.
func (j *job) shelve(ctx context.Context, state *metadata.TableState) error {
	if len(state.Hot) < limits.HotRounds {
		return nil
	}
	refs, err := j.hotRounds(ctx, state)
	if err != nil {
		return err
	}
	id, last := j.writer.NewObject(), refs[len(refs)-1].Number
	defer j.writer.Settle(id)
	if err := j.bucket.Put(ctx, j.sides()[0].dir.Name(layout.Shelf, id, 0), round.EncodeShelf(refs)); err != nil {
		return err
	}
	return j.writer.UpdateTable(ctx, j.key, []ids.Object{id}, func(now *metadata.TableState) error {
		if last > max(now.Shelved, now.Swapped) {
			now.Shelf, now.Shelved, now.Hot = &id, last, after(now.Hot, last)
		}
		return nil
	})
}

// after returns the rounds that follow the one numbered n.
func after(refs []metadata.Round, n int64) []metadata.Round {
	for len(refs) > 0 && refs[0].Number <= n {
		refs = refs[1:]
	}
	return refs
}
