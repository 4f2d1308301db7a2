package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
)

const (
	// pausePerObject slows the collector down in a large bucket, where listing costs money.
	pausePerObject = 5 * time.Millisecond
	// uploadsPatience is how often abandoned uploads are looked for while there is no other garbage.
	uploadsPatience = 10 * time.Minute
	// A segment is rewritten when a fifth of it is dead. For one that a table
	// will soon empty, that waits for tablePatience.
	liveShare     = 0.8
	tablePatience = 10 * time.Minute
	// A segment spends no more than these on itself and on a slice, besides its aborts.
	segmentOverhead = 128
	sliceOverhead   = 128
	abortOverhead   = 30
)

// collector deletes the segments that nothing refers to, and rewrites those that
// are mostly dead. It keeps nothing that it needs: it marks from a snapshot of
// etcd and sweeps the bucket's listing, so released objects and orphans go the
// same way, and a new leader only starts the grace period again.
type collector struct {
	*Keeper
	// garbageSince holds when each object was first seen to be garbage.
	garbageSince map[ids.Object]time.Time
	// sparseSince holds when each segment was first seen to be worth rewriting.
	sparseSince map[ids.Object]time.Time
	deletedAt   time.Time
	listed      int
}

// usage is what the logs need of an object.
type usage struct {
	size, live int64
	// pinned objects cannot be emptied by rewriting extents.
	pinned bool
	// awaited objects hold records that are on their way into a shared table.
	awaited bool
}

func (c *collector) pace() time.Duration {
	return max(c.Interval, time.Duration(c.listed)*pausePerObject)
}

func (c *collector) collect(ctx context.Context) error {
	snapshot, err := c.Store.Snapshot(ctx)
	if err != nil {
		return err
	}
	now := time.Now() // after every release that the snapshot shows
	used, err := c.mark(ctx, snapshot)
	if err != nil {
		return err
	}
	return errors.Join(c.sweep(ctx, snapshot, used, now), c.evacuate(ctx, snapshot, used, now))
}

func (c *collector) mark(ctx context.Context, snapshot *metadata.Snapshot) (map[ids.Object]usage, error) {
	used := map[ids.Object]usage{}
	for _, id := range snapshot.Pinned() {
		used[id] = usage{pinned: true}
	}
	return used, snapshot.Walk(ctx, func(p ids.Partition, e *extent.Extent) {
		if e.Kind == extent.Table {
			return
		}
		u, topic := used[e.Span.Object], c.Store.TopicByID(p.Topic)
		// An extent that was clipped still spans its whole slice, of which Bytes is its share.
		u.size, u.live = e.Span.ObjectSize, u.live+min(e.Span.Len, e.Bytes+e.Span.IndexLen)+sliceOverhead+abortOverhead*int64(len(e.Aborts))
		u.pinned = u.pinned || e.Kind == extent.Page
		u.awaited = u.awaited || topic != nil && topic.Settings.Table.Shared()
		used[e.Span.Object] = u
	})
}

func (c *collector) sweep(ctx context.Context, snapshot *metadata.Snapshot, used map[ids.Object]usage, now time.Time) error {
	bucket := c.Objects.Bucket()
	garbage := func(name string) (ids.Object, bool) {
		id, ours := objstore.ParseSegmentName(name)
		_, needed := used[id]
		return id, ours && !needed && snapshot.Settled(id)
	}
	since, listed := map[ids.Object]time.Time{}, 0
	var due []ids.Object
	var foundBy time.Time
	err := bucket.List(ctx, objstore.SegmentPrefix, func(info objstore.Info) error {
		listed++
		if id, is := garbage(info.Name); is {
			if since[id] = firstSeen(c.garbageSince, id, now); now.Sub(since[id]) >= c.Grace {
				if due = append(due, id); since[id].After(foundBy) {
					foundBy = since[id]
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if c.garbageSince, c.listed = since, listed; len(due) == 0 && now.Sub(c.deletedAt) < uploadsPatience {
		return nil
	}
	c.deletedAt = now

	if owner, err := objstore.Owner(ctx, bucket); err != nil {
		return err
	} else if owner != c.Store.Cluster().ID {
		return fmt.Errorf("bucket %s does not bear this cluster's id, so nothing is deleted", bucket.URL())
	}
	if len(due) > 0 {
		if err := c.Store.PermitDeleting(ctx, foundBy); err != nil {
			return err
		}
	}
	deletes, deleteCtx := errgroup.WithContext(ctx)
	deletes.SetLimit(8)
	for _, id := range due {
		deletes.Go(func() error { return bucket.Delete(deleteCtx, objstore.SegmentName(id)) })
	}
	return errors.Join(deletes.Wait(), bucket.AbortUploads(ctx, objstore.SegmentPrefix, func(name string) bool {
		id, ours := objstore.ParseSegmentName(name)
		return ours && snapshot.Settled(id)
	}))
}

func firstSeen(seen map[ids.Object]time.Time, id ids.Object, now time.Time) time.Time {
	if at, ok := seen[id]; ok {
		return at
	}
	return now
}

// evacuate rewrites the live slices of sparse segments, so that the next sweep
// can take those. It waits one turn, in which many empty by themselves.
func (c *collector) evacuate(ctx context.Context, snapshot *metadata.Snapshot, used map[ids.Object]usage, now time.Time) error {
	since, due := map[ids.Object]time.Time{}, map[ids.Object]bool{}
	for id, u := range used {
		if u.pinned || !u.sparse() {
			continue
		}
		since[id] = firstSeen(c.sparseSince, id, now)
		if age := now.Sub(since[id]); age > 0 && (!u.awaited || age >= tablePatience) {
			due[id] = true
		}
	}
	if c.sparseSince = since; len(due) == 0 {
		return nil
	}
	var runs []run
	var previous ids.Partition
	var size int64
	err := snapshot.Walk(ctx, func(p ids.Partition, e *extent.Extent) {
		if e.Kind != extent.Segment || !due[e.Span.Object] {
			return
		}
		if n := len(runs); n > 0 && p == previous && size+e.Span.Len <= largeExtent && c.adjoins(&runs[n-1], e) {
			runs[n-1].extents, size = append(runs[n-1].extents, *e), size+e.Span.Len
			return
		}
		runs, previous, size = append(runs, run{p, []extent.Extent{*e}}), p, e.Span.Len
	})
	if err != nil {
		return err
	}
	return c.rewrite(ctx, runs)
}

func (c *collector) adjoins(r *run, e *extent.Extent) bool {
	topic := c.Store.TopicByID(r.partition.Topic)
	return topic != nil && r.extents[len(r.extents)-1].End == e.Base && e.LastWrite-r.extents[0].FirstWrite <= mergeSpan(&topic.Settings)
}

// sparse reports whether enough of the slices' bytes are dead. A segment that
// has just been rewritten never is, however large its footer.
func (u usage) sparse() bool { return float64(u.live+segmentOverhead) < liveShare*float64(u.size) }
