package placement

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/retry"
	"github.com/tarn/tarn/metadata"
)

const (
	// fenceGrace lets a writer whose lease was revoked take a new one.
	fenceGrace = 500 * time.Millisecond
	// trafficPause is the time after any move in which load reports catch up with it.
	trafficPause = 25 * time.Second
	// tick is how often the controller looks at what depends on time.
	tick = 100 * time.Millisecond
)

// Controller fences dead writers, has them recovered, and places partitions.
// Every broker has one, and the oldest live broker's acts. That only saves
// work: each step is by compare, so two at once do no harm.
type Controller struct {
	Store   *metadata.Store
	Writer  *metadata.Writer
	Lease   time.Duration
	Recover func(context.Context, metadata.WriterInfo) error
	Logger  *zap.Logger

	silentSince map[ids.Writer]time.Time
	recovering  sync.Map
	recoveries  sync.WaitGroup
	movedAt     time.Time
}

// Leads reports whether this broker does the work that one does for all.
func (c *Controller) Leads() bool {
	for _, w := range c.Store.Writers() {
		if w.Role == metadata.RoleBroker && w.Active() {
			return w.ID == c.Writer.ID()
		}
	}
	return false
}

// Run acts until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	defer c.recoveries.Wait()
	for pause := retry.New(); ctx.Err() == nil; {
		layout, wait := c.Store.Layout(), trafficPause
		if !c.Leads() {
			c.silentSince = nil
		} else if err := errors.Join(c.bury(ctx), c.place(ctx)); err != nil {
			if ctx.Err() == nil && !errors.Is(err, metadata.ErrFenced) {
				c.Logger.Warn("cannot place partitions; trying again", zap.Error(err))
			}
			_ = pause.Wait(ctx) // the loop checks ctx
			continue
		}
		if pause = retry.New(); len(c.silentSince) > 0 {
			wait = tick
		}
		waitCtx, cancel := context.WithTimeout(ctx, wait)
		_ = c.Store.AwaitLayout(waitCtx, layout) // a timeout is as good as a change
		cancel()
	}
}

// bury fences the writers that have been silent for long enough, and recovers the fenced.
func (c *Controller) bury(ctx context.Context) error {
	// If this broker lost its own lease, etcd was away, and the others need time to come back too.
	grace := fenceGrace
	if time.Since(c.Writer.RevivedAt()) < 2*c.Lease {
		grace = c.Lease
	}
	silent := map[ids.Writer]time.Time{}
	defer func() { c.silentSince = silent }()
	var errs error
	for _, w := range c.Store.Writers() {
		switch {
		case w.Fenced:
			c.startRecovery(ctx, w)
		case !w.Alive:
			since, seen := c.silentSince[w.ID]
			if !seen {
				since = time.Now()
			}
			if silent[w.ID] = since; time.Since(since) < grace {
				continue
			}
			if err := c.Writer.Fence(ctx, w.ID); !errors.Is(err, metadata.ErrConflict) {
				errs = errors.Join(errs, err)
			}
		}
	}
	return errs
}

func (c *Controller) startRecovery(ctx context.Context, dead metadata.WriterInfo) {
	if _, started := c.recovering.LoadOrStore(dead.ID, true); started {
		return
	}
	c.recoveries.Go(func() {
		defer c.recovering.Delete(dead.ID)
		for pause := retry.New(); ; {
			err := c.Recover(ctx, dead)
			if err == nil || pause.Wait(ctx) != nil {
				return
			}
			if !errors.Is(err, metadata.ErrConflict) {
				c.Logger.Warn("cannot recover a dead writer; its partitions wait", zap.Stringer("writer", dead.ID), zap.Error(err))
			}
		}
	})
}

func (c *Controller) place(ctx context.Context) error {
	var targets []ids.Writer
	writers, loads, steady := map[ids.Writer]metadata.WriterInfo{}, map[ids.Partition]int64{}, true
	for _, w := range c.Store.Writers() {
		if w.Role != metadata.RoleBroker {
			continue
		}
		if writers[w.ID] = w; w.Active() && !w.Draining {
			targets = append(targets, w.ID)
		}
		steady = steady && w.Active()
		for _, l := range w.Load {
			loads[l.Partition] = max(loads[l.Partition], l.BytesPerSecond)
		}
	}

	var partitions []partition
	for _, topic := range c.Store.Topics() {
		if topic.Deleted {
			continue
		}
		for id := range topic.All() {
			own := c.Store.Ownership(id)
			if own.Owner != 0 && !writers[own.Owner].Active() {
				continue // it waits for its owner's return or recovery
			}
			// While a broker is in doubt, the counts are too: only the homeless move.
			p := partition{id: id, on: own.Owner, pinned: own.Pinned || !steady, load: loads[id]}
			if own.Owner != 0 && slices.Contains(targets, own.MoveTo) {
				p.on = own.MoveTo
			}
			partitions = append(partitions, p)
		}
	}
	moves := plan(targets, partitions, time.Since(c.movedAt) >= trafficPause)
	if len(moves) == 0 {
		return nil
	}
	c.movedAt = time.Now()
	return c.Writer.Place(ctx, moves)
}
