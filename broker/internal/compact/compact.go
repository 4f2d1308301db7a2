// Package compact removes the records of a partition that a later record with
// the same key has replaced. A pass over one partition has three steps:
//
//  1. Plan: find the dirty offsets, from Log.CleanEnd up to the stable offset,
//     the table's end or the minimum lag, and see whether they are worth a pass.
//  2. Survey them for each key's newest offset, until the key map is full.
//  3. Sift the log from its start to where the survey stopped, one bounded run
//     at a time, and swap in the runs that changed. The last swap moves CleanEnd.
//
// It keeps these invariants:
//
//  1. Runs are swapped in offset order, and a pass ends at its first failure.
//     So a tombstone outlives the values that it deletes, and a marker the
//     records and the Abort of its transaction, wherever a pass is cut short.
//  2. A swap holds only in the leader epoch in which its pass began. Merging may
//     move the bytes meanwhile, but nothing else changes which records there are.
//  3. Offsets, timestamps and the order of records never change. Producer state
//     is in the checkpoint, so no batch has to stay for its sake.
package compact

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
)

// Tables rebuilds batches from a table's files, which hold a topic's older
// records if it was stored once before it became compacted.
type Tables interface {
	Read(ctx context.Context, p ids.Partition, e extent.Extent, offset int64, maxBytes int) ([]batch.Batch, error)
}

// Compactor compacts the partitions that Writer owns.
type Compactor struct {
	Store   *metadata.Store
	Writer  *metadata.Writer
	Objects *objstore.Store
	Tables  Tables
	// Memory is shared out: half to keys, an eighth to the run being read, and
	// the rest to what waits to be written.
	Memory int64
}

// Once makes a pass over each partition that is due at now. A partition that
// fails does not hold back the others.
func (c *Compactor) Once(ctx context.Context, now time.Time) error {
	out := output{Compactor: c}
	var first error
	for _, p := range c.Store.OwnedBy(c.Writer.ID()) {
		if t := c.Store.TopicByID(p.Topic); t == nil || t.Deleted || !t.Settings.Compact {
			continue
		}
		err := c.compact(ctx, p, now.UnixMilli(), &out)
		if err != nil && first == nil && !errors.Is(err, metadata.ErrConflict) && !errors.Is(err, metadata.ErrNoTopic) {
			first = fmt.Errorf("compact partition %s: %w", p, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return errors.Join(first, out.flush(ctx))
}

func (c *Compactor) compact(ctx context.Context, p ids.Partition, now int64, out *output) error {
	log, err := c.Store.Log(ctx, p)
	if err != nil {
		return err
	}
	end, due, err := plan(ctx, log, now)
	if err != nil || !due {
		return err
	}
	keys := newKeys(c.Memory / 2)
	if end, err = c.survey(ctx, log, keys, end); err != nil {
		return err
	}

	pass := &pass{partition: p, epoch: log.Epoch, end: end}
	sieve := newSieve(keys, end, now, log.Topic.Settings.DeleteRetentionMs)
	for r, err := range c.runs(ctx, p, log.Held(), end) {
		if err != nil {
			return err
		}
		kept, changed, err := r.sift(sieve)
		if err == nil && changed {
			err = out.replace(ctx, pass, r.Extent, kept)
		}
		if err != nil {
			return err
		}
	}
	out.finish(pass, sieve.due)
	return nil
}

// survey fills keys from the dirty offsets before end, and returns how far it got.
func (c *Compactor) survey(ctx context.Context, log *metadata.Log, keys *keys, end int64) (int64, error) {
	for r, err := range c.runs(ctx, log.Partition, log.CleanEnd, end) {
		if err != nil {
			return 0, err
		}
		aborted := indexAborts(r.Aborts)
		for _, b := range r.batches {
			if aborted.cover(b) {
				continue
			}
			if stop, err := keys.survey(b, log.CleanEnd); err != nil || stop <= b.LastOffset() {
				return min(stop, end), err
			}
		}
	}
	return end, nil
}
