package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

// lagReview is how often a broker looks at how far its partitions' tables are behind.
const lagReview = time.Second / 2

// lagging holds the throttle of each partition whose table is past tarn.table.max.lag.ms.
type lagging struct {
	throttles atomic.Pointer[map[ids.Partition]time.Duration]
}

// lagThrottle returns how long a producer must pause after its writes.
func (l *lagging) lagThrottle(writes []write) (pause time.Duration) {
	for i := range writes {
		pause = max(pause, l.throttleOf(writes[i].id))
	}
	return pause
}

func (l *lagging) throttleOf(p ids.Partition) time.Duration {
	if throttles := l.throttles.Load(); throttles != nil {
		return (*throttles)[p]
	}
	return 0
}

// watchLag keeps the throttles current, away from the path of requests.
func (r *run) watchLag(ctx context.Context) {
	var limited []ids.Partition
	var layout uint64
	for reviews := time.Tick(lagReview); ; {
		if now := r.store.Layout(); now != layout {
			layout, limited = now, limited[:0]
			for _, p := range r.store.OwnedBy(r.writer.ID()) {
				if t := r.store.TopicByID(p.Topic); t != nil && t.Settings.Table.On() && t.Settings.Table.MaxLagMs >= 0 {
					limited = append(limited, p)
				}
			}
		}
		throttles := map[ids.Partition]time.Duration{}
		for _, p := range limited {
			if excess, err := r.excessLag(ctx, p); err != nil {
				throttles[p] = r.throttleOf(p)
			} else if excess > 0 {
				// Growing with the excess, it settles where producers go as fast as the table.
				throttles[p] = time.Duration(min(excess, limits.LagThrottle.Milliseconds())) * time.Millisecond
			}
		}
		r.throttles.Store(&throttles)
		select {
		case <-ctx.Done():
			return
		case <-reviews:
		}
	}
}

// excessLag returns by how many milliseconds the partition's table is past its limit.
func (r *run) excessLag(ctx context.Context, p ids.Partition) (int64, error) {
	log, err := r.store.Log(ctx, p)
	if err != nil || log.Topic.Settings.Table.MaxLagMs < 0 {
		return 0, err
	}
	// What an open transaction holds back does not count: slowing its producer would only prolong it.
	oldest, err := log.Arrival(ctx, log.TableEnd, log.Stable)
	if err != nil || oldest.IsZero() {
		return 0, err
	}
	return time.Since(oldest).Milliseconds() - log.Topic.Settings.Table.MaxLagMs, nil
}
