package owner

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/retry"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

const (
	// objectFlushGap caps the rate of flushes that tarn.durability=object brings forward.
	objectFlushGap = 100 * time.Millisecond
	// cachedFlushes is for how many flush intervals a flushed batch stays in
	// memory, if there is room, for consumers that are a little behind.
	cachedFlushes = 10
)

type cachedFlush struct {
	batches []*appended
	expires time.Time
}

// patience returns how long a topic's batch may wait for a flush.
func (o *Owner) patience(topic *settings.Topic, viaWAL bool) time.Duration {
	switch {
	case !viaWAL:
		return 0
	case !topic.Table.On():
		return o.FlushInterval
	case topic.Table.FreshnessMs == 0:
		return min(o.FlushInterval, o.Freshness/4)
	}
	return time.Duration(min(o.FlushInterval.Milliseconds(), topic.Table.FreshnessMs/4)) * time.Millisecond
}

// admit waits until there is memory for a batch. Producers get only part of
// it, so that groups and transactions go on when the bucket is down.
func (o *Owner) admit(ctx context.Context, size int64, coordinator bool) error {
	bound := o.TailBytes
	if !coordinator {
		bound -= bound / 8
	}
	for {
		o.mu.Lock()
		fits, flushDone := o.unflushedBytes == 0 || o.unflushedBytes+size <= bound, o.flushDone
		if fits {
			o.unflushedBytes += size
			o.Metrics.unflushed.Set(float64(o.unflushedBytes))
		}
		crowded := o.unflushedBytes+o.cachedBytes > o.TailBytes
		o.mu.Unlock()
		if fits {
			if crowded {
				o.evict(time.Now())
			}
			return nil
		}
		if coordinator {
			return kerr.KafkaStorageError
		}
		o.flushSoon()
		select {
		case <-flushDone:
		case <-ctx.Done():
			return kerr.RequestTimedOut
		case <-o.life.Done():
			return kerr.NotLeaderForPartition
		}
	}
}

func (o *Owner) refund(size int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unflushedBytes -= size
	o.Metrics.unflushed.Set(float64(o.unflushedBytes))
}

// queueForFlush is called with o.mu held.
func (o *Owner) queueForFlush(batches ...*appended) {
	for _, a := range batches {
		if len(o.ready) == 0 || a.flushBy.Before(o.flushBy) {
			o.flushBy = a.flushBy
			o.signal()
		}
		o.ready = append(o.ready, a)
		o.readyBytes += a.size()
	}
	if o.readyBytes >= o.FlushBytes {
		o.flushBy = time.Time{}
		o.signal()
	}
}

// flushSoon brings forward the flush of what is durable now, and of what is about to be.
func (o *Owner) flushSoon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushBy = time.Time{}
	o.urgentEnd = o.nextAck + uint64(len(o.inWAL))
	o.signal()
}

func (o *Owner) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *Owner) flushLoop(ctx context.Context) {
	var pressure <-chan struct{}
	if o.wal != nil {
		pressure = o.wal.Pressure()
	}
	var mark metadata.Mark
	var last time.Time
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		o.evict(time.Now())
		batches, endEntry, wait := o.due(last)
		if len(batches) > 0 {
			last = time.Now()
			var err error
			if mark, err = o.flush(ctx, mark, batches, endEntry); err != nil {
				o.end(err)
			}
			o.limitProducers()
			continue
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-o.wake:
		case <-pressure:
			o.flushSoon()
		case <-ctx.Done():
		}
	}
}

// due takes the batches to flush now, or says how long to wait.
func (o *Owner) due(lastFlush time.Time) (batches []*appended, endEntry uint64, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.ready) == 0 {
		return nil, 0, o.FlushInterval
	}
	if wait = time.Until(o.flushBy); !o.flushBy.IsZero() {
		wait = max(wait, min(objectFlushGap, o.FlushInterval)-time.Since(lastFlush))
	}
	if wait > 0 {
		return nil, 0, wait
	}
	batches, o.ready, o.readyBytes = o.ready, nil, 0
	o.flushing = batches
	return batches, o.readyEnd, 0
}

// flush tries until the segment is committed or the writer is gone.
func (o *Owner) flush(ctx context.Context, mark metadata.Mark, batches []*appended, endEntry uint64) (metadata.Mark, error) {
	footer := &extent.Footer{Origin: extent.Flush, Writer: o.writer.ID(), FirstEntry: mark.NextEntry, EndEntry: endEntry}
	sliced, data := slice(batches)
	footer.Slices = sliced
	id := o.writer.NewObject()
	defer o.writer.Settle(id)

	var span extent.Span
	err := o.persist(ctx, "write a segment", func() (err error) {
		span, err = o.Objects.WriteSegment(ctx, id, footer, data)
		return err
	})
	if err == nil {
		err = o.persist(ctx, "record a flush", func() (err error) {
			mark, err = o.writer.CommitFlush(ctx, mark, footer, span)
			return err
		})
	}
	if err != nil {
		return mark, err
	}
	o.Metrics.flushes.Inc()
	if o.wal != nil {
		o.wal.Trim(endEntry)
	}

	var size int64
	for _, a := range batches {
		size += a.size()
		p := a.partition
		p.update(func() {
			if p.flushed = a.end; p.visible < a.end {
				p.visible, p.stable = a.end, a.stable
			}
		})
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushing = nil
	o.cached = append(o.cached, cachedFlush{batches, time.Now().Add(cachedFlushes * o.FlushInterval)})
	o.unflushedBytes, o.cachedBytes = o.unflushedBytes-size, o.cachedBytes+size
	o.Metrics.unflushed.Set(float64(o.unflushedBytes))
	close(o.flushDone)
	o.flushDone = make(chan struct{})
	return mark, nil
}

// persist repeats a step until it succeeds, the writer is fenced, or ctx ends.
func (o *Owner) persist(ctx context.Context, what string, step func() error) error {
	for pause := retry.New(); ; {
		err := step()
		if err == nil || errors.Is(err, metadata.ErrFenced) || ctx.Err() != nil {
			return err
		}
		o.Logger.Warn("cannot "+what+"; trying again", zap.Error(err))
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

// evict drops the flushed batches that are old, or whose memory is needed.
func (o *Owner) evict(now time.Time) {
	o.evicting.Lock()
	defer o.evicting.Unlock()
	for {
		o.mu.Lock()
		if len(o.cached) == 0 || now.Before(o.cached[0].expires) && o.unflushedBytes+o.cachedBytes <= o.TailBytes {
			o.mu.Unlock()
			return
		}
		batches := o.cached[0].batches
		o.cached[0], o.cached = cachedFlush{}, o.cached[1:]
		for _, a := range batches {
			o.cachedBytes -= a.size()
		}
		o.mu.Unlock()

		for _, a := range batches {
			a.partition.evict(a)
		}
	}
}

// evict drops the oldest batch of the tail.
func (p *Partition) evict(a *appended) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lost {
		return
	}
	p.tail[0], p.tail = nil, p.tail[1:]
	if a.abort != nil {
		p.aborts = p.aborts[1:]
	}
}
