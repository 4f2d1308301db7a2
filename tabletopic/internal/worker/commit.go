package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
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
	for _, s := range j.sides() {
		for err = catalog.ErrConflict; errors.Is(err, catalog.ErrConflict); {
			err = j.apply(ctx, s, state.Pending, rounds)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := j.shelve(ctx, state); err != nil {
		return 0, err
	}
	return untilWoken, j.writer.UpdateTable(ctx, j.key, nil, func(now *metadata.TableState) error {
		for i, ref := range state.Pending {
			if len(now.Pending) == 0 || now.Pending[0] != ref {
				continue // another committer has noted it
			}
			now.Pending, now.Hot = now.Pending[1:], append(now.Hot, ref)
			for _, r := range rounds[i].Ranges {
				now.Applied.Set(r.Partition, r.Extent.End)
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

// apply commits to one table the files that it lacks.
func (j *job) apply(ctx context.Context, s side, refs []metadata.Round, rounds []*round.Round) error {
	filesOf := func(r *round.Round) []round.File {
		if s.deadLetters {
			return r.DeadLetters
		}
		return r.Files
	}
	if !slices.ContainsFunc(rounds, func(r *round.Round) bool { return len(filesOf(r)) > 0 }) {
		return nil
	}
	base, err := j.load(ctx, s)
	if err != nil {
		return err
	}
	has, err := lastRound(base)
	if err != nil {
		return err
	}
	var files []snapshot.File
	var rows int64
	for i, ref := range refs {
		if ref.Number <= has {
			continue
		}
		for _, f := range filesOf(rounds[i]) {
			file, err := decodeFile(base, f)
			if err != nil {
				return fmt.Errorf("round %d of %s: %w", ref.Number, s.name, err)
			}
			files, rows = append(files, file), rows+file.Count()
		}
	}
	if len(files) == 0 {
		return nil
	}

	started, id := time.Now(), j.writer.NewObject()
	defer j.writer.Settle(id)
	last := strconv.FormatInt(refs[len(refs)-1].Number, 10)
	change, err := snapshot.Append(ctx, j.bucket, s.dir, id, base.Metadata, files, iceberg.Properties{roundProperty: last})
	if err != nil {
		return err
	}
	if _, err := j.catalog.Commit(ctx, s.name, change); err != nil {
		return err
	}
	j.metrics.commitSeconds.Observe(time.Since(started).Seconds())
	j.metrics.commits.WithLabelValues(s.name).Inc()
	j.metrics.rows.WithLabelValues(s.name).Add(float64(rows))
	return nil
}

func decodeFile(t *catalog.Table, f round.File) (snapshot.File, error) {
	schema, spec, err := snapshot.Shape(t, f.SchemaID, f.SpecID)
	if err != nil {
		return snapshot.File{}, err
	}
	file, err := codec.DecodeDataFile(f.Entry, spec, schema, snapshot.FormatVersion)
	return snapshot.File{DataFile: file, SchemaID: f.SchemaID}, err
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
