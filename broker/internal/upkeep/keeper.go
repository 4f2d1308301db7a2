// Package upkeep keeps logs and the bucket in shape. Each job writes new objects
// if it needs any, and swaps extents in checkpoints; the collector then deletes
// what nothing refers to.
package upkeep

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/broker/internal/compact"
	"github.com/tarn/tarn/broker/internal/owner"
	"github.com/tarn/tarn/internal/retry"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
)

const (
	// foldAfter is how many flushes may wait for a fold, whatever the interval.
	// Everyone who reads a log holds their footers in memory.
	foldAfter = 64
	// historyKept is about how much history etcd keeps, at most.
	historyKept = 30 * time.Second
)

// Keeper runs the background jobs of one run of a broker.
type Keeper struct {
	Store   *metadata.Store
	Writer  *metadata.Writer
	Objects *objstore.Store
	Tables  owner.TableReader
	// Leads reports whether this broker also does the jobs that one does for all.
	Leads func() bool
	// Memory bounds the input of a rewrite, and CompactionMemory all of key compaction.
	Memory, CompactionMemory int64

	Interval time.Duration
	// Grace is how long an object outlives the last reference to it.
	Grace  time.Duration
	Logger *zap.Logger

	// rewriting gives Memory to one job at a time.
	rewriting sync.Mutex
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { k.tendOwned(ctx) })
	loops.Go(func() { k.compactKeys(ctx) })
	loops.Go(func() { k.tendCluster(ctx) })
	loops.Go(func() { k.compactHistory(ctx) })
	loops.Go(func() { k.preserve(ctx) })
	loops.Wait()
}

// tendOwned looks after this broker's own partitions.
func (k *Keeper) tendOwned(ctx context.Context) {
	for k.awaitTurn(ctx) {
		// Merging comes before the fold, because its swaps fold as they go.
		k.report(ctx, "apply retention", k.retain(ctx, time.Now()))
		k.report(ctx, "merge segments", k.merge(ctx))
		if k.report(ctx, "fold flushes", k.Writer.Fold(ctx, k.Writer.ID())) {
			_ = retry.Sleep(ctx, min(k.Interval, time.Second)) // the unfolded flushes would bring the next turn at once
		}
		k.report(ctx, "raise the floor", k.Writer.RaiseFloor(ctx))
	}
}

// compactKeys has a loop and memory of its own: a pass over a large partition
// takes minutes, and folding cannot wait that long.
func (k *Keeper) compactKeys(ctx context.Context) {
	c := &compact.Compactor{Store: k.Store, Writer: k.Writer, Objects: k.Objects, Tables: k.Tables, Memory: k.CompactionMemory}
	for retry.Sleep(ctx, k.Interval) == nil {
		k.report(ctx, "compact keys", c.Once(ctx, time.Now()))
	}
}

func (k *Keeper) awaitTurn(ctx context.Context) bool {
	due := time.NewTimer(k.Interval)
	defer due.Stop()
	for {
		changed := k.Store.Changed()
		if ctx.Err() != nil || k.Store.Unfolded(k.Writer.ID()) >= foldAfter {
			return ctx.Err() == nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-due.C:
			return true
		}
	}
}

// tendCluster does the jobs that need a view of every partition.
func (k *Keeper) tendCluster(ctx context.Context) {
	c := &collector{Keeper: k}
	for wait := k.Interval; retry.Sleep(ctx, wait) == nil; wait = c.pace() {
		if !k.Leads() {
			c = &collector{Keeper: k}
			continue
		}
		k.report(ctx, "purge deleted topics", k.purge(ctx))
		k.report(ctx, "collect garbage", c.collect(ctx))
	}
}

func (k *Keeper) compactHistory(ctx context.Context) {
	var history metadata.History
	for retry.Sleep(ctx, min(max(k.Interval, time.Second), historyKept)) == nil {
		if k.Leads() {
			var err error
			history, err = k.Store.CompactHistory(ctx, history)
			k.report(ctx, "compact etcd's history", err)
		}
	}
}

// preserve copies to the bucket what others changed and may not have: a WAL
// node has no bucket, and a broker can die between the two writes.
func (k *Keeper) preserve(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) == nil {
		if k.Store.Unpreserved() && k.Leads() {
			k.report(ctx, "keep the copy of etcd current", k.Store.Preserve(ctx))
		}
	}
}

// report logs a job's failure. The next turn tries again.
func (k *Keeper) report(ctx context.Context, job string, err error) (failed bool) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, metadata.ErrFenced) {
		k.Logger.Warn("cannot "+job, zap.Error(err))
	}
	return err != nil
}
