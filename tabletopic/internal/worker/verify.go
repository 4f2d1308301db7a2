package worker

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/scan"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
	"github.com/tarn/tarn/tabletopic/internal/status"
	"github.com/tarn/tarn/tabletopic/internal/verify"
)

// verifyTries is how often a verification starts before it gives up on a table that changes under it.
const verifyTries = 3

var errMoved = errors.New("the table's files were replaced while they were being read: try again, or raise tarn.table.history.ms")

// Verify compares the topic's table with the topic.
func (r *Repairer) Verify(ctx context.Context, topic *metadata.Topic, progress func(api.Progress)) (*api.Verification, error) {
	end, err := r.await(ctx, progress)
	if err != nil {
		return nil, err
	}
	defer end()
	for try := 1; ; try++ {
		x, err := r.newRepair(topic, progress)
		if err != nil {
			return nil, err
		}
		if report, err := x.verify(ctx); !errors.Is(err, errMoved) || try == verifyTries {
			return report, err
		}
	}
}

// verify reads the state before the tables, so that they have all it calls
// applied, and after them, so that they have nothing it has not converted.
func (x *repair) verify(ctx context.Context) (*api.Verification, error) {
	// Half way through a rebuild, a record can be in both tables.
	before, err := x.awaitCommit(ctx, func(s *metadata.TableState) int64 { return s.Health.Rebuild })
	if err != nil {
		return nil, err
	}
	cfg := verify.Config{Landed: before.Health.Landed, Read: x.chunk, Memory: x.Memory / 2, Progress: x.progress}
	if want := x.topic.Settings.Table; want.Keyed() {
		cfg.Key = (&keys.Hasher{Write: want.Write}).Of
	}
	if cfg.Main, err = x.openSide(ctx, x.sides()[0], before.Health.Table); err != nil {
		return nil, err
	}
	if cfg.Dead, err = x.openSide(ctx, x.sides()[1], before.Health.DeadLetters); err != nil {
		return nil, err
	}
	after, err := x.store.TableState(ctx, x.key)
	if err != nil {
		return nil, err
	} else if after.Health.Rebuild != before.Health.Rebuild {
		return nil, errMoved
	}
	if err := x.store.Sync(ctx); err != nil {
		return nil, err
	}
	for p := range x.topic.Partitions {
		cfg.Ends, cfg.Ahead = append(cfg.Ends, before.Applied.Get(p)), append(cfg.Ahead, after.Converted.Get(p))
	}

	report := &api.Verification{Topic: x.topic.Name, Table: x.key.Name, SnapshotID: status.VersionOf(cfg.Main.Table.Table).Snapshot}
	if err := verify.Run(ctx, cfg, report); scan.Missing(err) {
		return nil, errMoved // it was there when it was checked
	} else if err != nil {
		return nil, err
	}
	return report, x.stillListed(ctx, report.DamagedFiles)
}

func (x *repair) openSide(ctx context.Context, s side, noted metadata.TableSummary) (opened verify.Side, err error) {
	t, err := x.table(ctx, s)
	if err != nil || t == nil {
		return opened, err
	}
	opened.Expired, _ = strconv.ParseInt(t.Properties()[expiredBefore], 10, 64) // absent until retention has acted
	opened.Edited = status.VersionOf(t).After(noted, time.Now()).Edited
	opened.Table, err = scan.Open(ctx, t)
	return opened, err
}

// stillListed returns errMoved if a file is missing only because the table has let go of it.
func (x *repair) stillListed(ctx context.Context, damaged []api.DamagedFile) error {
	if len(damaged) == 0 {
		return nil
	}
	unlisted := map[string]bool{}
	for _, f := range damaged {
		unlisted[f.URL] = true
	}
	for _, s := range x.sides() {
		t, err := x.table(ctx, s)
		if err == nil && t != nil {
			err = snapshot.Each(ctx, t.Bucket, t.CurrentSnapshot(), func(e snapshot.Entry) { delete(unlisted, e.FilePath()) })
		}
		if err != nil {
			return err
		}
	}
	if len(unlisted) > 0 {
		return errMoved
	}
	return nil
}

// chunk is verify.Config's Read. It takes the log afresh each time, since its
// extents move. Damage counts only if it shows in a single extent, twice.
func (x *repair) chunk(ctx context.Context, partition int32, base, end int64) (verify.Chunk, error) {
	for try := 0; ; try++ {
		log, err := x.store.Log(ctx, x.topic.Partition(partition))
		if err != nil {
			return verify.Chunk{}, err
		}
		chunk := verify.Chunk{End: end, Held: min(log.Start, log.Held()), Clean: log.CleanEnd}
		p, next := &plan{}, &part{partition: partition, base: max(base, log.Held()), end: end}
		if next.base >= end {
			return chunk, nil
		}
		if err := p.add(ctx, log, next, min(x.Memory/64, 4*limits.MiB)); err != nil {
			return chunk, err
		}
		if try > 0 && len(next.extents) > 1 {
			next.extents, next.end, next.whole = next.extents[:1], next.extents[0].End, 0
		}
		runs, err := x.read(ctx, p)
		switch {
		case err == nil:
			chunk.End = runs[0].End
			return chunk, x.addRecords(ctx, &chunk, next, runs[0].Batches)
		case !scan.Damaged(err):
			return chunk, err
		case try == 2:
			chunk.End, chunk.Unreadable = next.end, true
			return chunk, nil
		}
		if err := x.store.Sync(ctx); err != nil {
			return chunk, err
		}
	}
}

func (x *repair) addRecords(ctx context.Context, chunk *verify.Chunk, from *part, batches []batch.Batch) (err error) {
	extents := from.extents
	add := func(r *batch.Record, key keys.ID, effect rows.Effect) error {
		for len(extents) > 1 && extents[0].End <= r.Offset {
			extents = extents[1:]
		}
		chunk.Records = append(chunk.Records, verify.Record{
			Offset: r.Offset, Timestamp: r.Timestamp, Arrived: extents[0].FirstWrite,
			Key: key, Deletes: effect == rows.Deletes, Refused: effect == rows.Refused,
		})
		return nil
	}
	for i := 0; i < len(batches) && err == nil; i++ {
		if x.effects != nil {
			err = x.effects.Effects(ctx, batches[i], add)
		} else {
			err = batches[i].Each(func(r *batch.Record) error { return add(r, keys.ID{}, rows.Puts) })
		}
	}
	return err
}
