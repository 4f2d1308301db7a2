package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
)

// commit applies the pending rounds, in three steps:
//
//  1. Add their files to the table, and set its last round, in one commit.
//  2. Do the same for the dead letters.
//  3. Note in etcd that both tables have them.
//
// It keeps nothing between calls, and any step may fail with its outcome
// unknown, or run on two workers at once. That is safe because:
//
//   - A round never changes once etcd has it, and etcd lists all rounds that
//     follow the last one noted in step 3.
//   - A commit adds only rounds after the one in the table's properties.
//   - A commit holds only on the snapshot whose properties it read. Of two
//     that carry the same round, however late one arrives, at most one applies.
func (j *job) commit(ctx context.Context) (time.Duration, error) {
	state, err := j.store.TableState(ctx, j.key)
	if err != nil || len(state.Pending) == 0 {
		return untilWoken, err
	}
	if wait := j.stragglers(state.Pending); wait > 0 {
		return wait, nil
	}
	rounds, err := j.readRounds(ctx, state.Pending)
	if err != nil {
		return 0, err
	}
	if err := j.shelve(ctx, state); err != nil {
		return 0, err
	}
	shared := state.Shared || slices.ContainsFunc(rounds, func(r *round.Round) bool { return r.Shared })
	for refs := state.Pending; len(refs) > 0; {
		n := together(rounds)
		b := &roundBatch{refs: refs[:n], rounds: rounds[:n], shared: shared}
		for _, s := range j.sides() {
			if err := j.apply(ctx, s, b); err != nil {
				return 0, err
			}
		}
		if err := j.note(ctx, b); err != nil {
			return 0, err
		}
		refs, rounds = refs[n:], rounds[n:]
	}
	return untilWoken, nil
}

// roundBatch is rounds that share a snapshot.
type roundBatch struct {
	refs   []metadata.Round
	rounds []*round.Round
	// shared is whether consumers may need any of the table's files.
	shared bool
	// refused is set for a merge that the table has passed over.
	refused bool
}

// together returns how many of the rounds can share a snapshot with the first.
func together(rounds []*round.Round) int {
	if i := slices.IndexFunc(rounds, alone); i >= 0 {
		return max(i, 1)
	}
	return len(rounds)
}

// alone reports whether a round replaces what earlier ones brought.
func alone(r *round.Round) bool { return r.Rebuild || r.Merge != nil }

func (j *job) note(ctx context.Context, b *roundBatch) error {
	return j.writer.UpdateTable(ctx, j.key, nil, func(now *metadata.TableState) error {
		now.Shared = now.Shared || b.shared
		j.noteTables(now)
		for i, ref := range b.refs {
			if len(now.Pending) == 0 || now.Pending[0] != ref {
				continue // another committer has noted it
			}
			if now.Pending = now.Pending[1:]; !b.refused {
				now.Hot = append(now.Hot, ref)
			}
			j.noteRound(now, b.rounds[i])
			for _, r := range b.rounds[i].Ranges {
				now.Applied.Set(r.Partition, max(r.Extent.End, now.Applied.Get(r.Partition)))
			}
		}
		return nil
	})
}

// stragglers returns how long to wait for other workers' rounds of the same
// beat, so that the number of snapshots does not grow with the number of workers.
func (j *job) stragglers(pending []metadata.Round) time.Duration {
	v, age := j.view.Load(), time.Since(time.UnixMilli(pending[0].Recorded))
	if v.topic == nil || len(pending) >= min(len(v.workers), int(v.topic.Partitions)) || age < 0 {
		return 0
	}
	return min(j.freshness(v.topic)/16, 5*time.Second) - age
}

// parallelReads bounds the rounds that one job reads at once.
const parallelReads = 8

func (j *job) readRounds(ctx context.Context, refs []metadata.Round) ([]*round.Round, error) {
	rounds := make([]*round.Round, len(refs))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, ref := range refs {
		reads.Go(func() error {
			name := j.sides()[0].dir.Name(layout.Round, ref.Object, 0)
			data, err := j.bucket.Get(ctx, name, 0, -1)
			if err == nil {
				rounds[i], err = round.Decode(data)
			}
			if err != nil {
				return fmt.Errorf("read round %d from %s: %w", ref.Number, name, err)
			}
			return nil
		})
	}
	return rounds, reads.Wait()
}
