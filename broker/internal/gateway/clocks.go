package gateway

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/retry"
	"github.com/tarn/tarn/metadata"
)

const (
	clockInterval = 5 * time.Second
	// clockGap is the least time between readings, which a request adds too.
	clockGap = 500 * time.Millisecond
)

// history is the recent past of the tables' clocks, so that whoever is called
// about a table sees how it came to that.
type history struct {
	mu       sync.Mutex
	readings map[ids.Topic][]api.ClockReading
}

// NoteClocks reads every table's clocks from time to time, until ctx ends.
func (g *Gateway) NoteClocks(ctx context.Context) {
	for retry.Sleep(ctx, clockInterval) == nil {
		round, cancel := context.WithTimeout(ctx, clockInterval)
		live := map[ids.Topic]bool{}
		for _, t := range g.Store.Topics() {
			if t.Settings.Table.On() {
				live[t.ID] = true
				g.noteClock(round, t)
			}
		}
		cancel()
		g.clocks.mu.Lock()
		maps.DeleteFunc(g.clocks.readings, func(id ids.Topic, _ []api.ClockReading) bool { return !live[id] })
		g.clocks.mu.Unlock()
	}
}

// noteClock leaves a gap while the bucket cannot be read.
func (g *Gateway) noteClock(ctx context.Context, t *metadata.Topic) {
	if c, err := g.Store.TableClocks(ctx, t); err == nil && !c.Stream.IsZero() {
		now := time.Now()
		g.clocks.add(t.ID, api.ClockReading{
			At: now.UnixMilli(), Stream: c.Stream.UnixMilli(), Table: c.Table().UnixMilli(), LagMs: c.Lag(now).Milliseconds(),
		})
	}
}

func (h *history) add(topic ids.Topic, r api.ClockReading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.readings == nil {
		h.readings = map[ids.Topic][]api.ClockReading{}
	}
	past := h.readings[topic]
	same := func(i int) bool {
		return i >= 0 && past[i].Stream == r.Stream && past[i].Table == r.Table && (past[i].LagMs == 0) == (r.LagMs == 0)
	}
	switch n := len(past); {
	case n > 0 && r.At-past[n-1].At < clockGap.Milliseconds():
		return
	case same(n-1) && same(n-2): // clocks that stand still need only the ends of the stretch
		past = past[:n-1]
	}
	past = append(past, r)
	room := max(min(limits.ClockReadings/(len(h.readings)+1), limits.TableClockReadings), 2)
	// One reading from before the span stays, so that a line starts at its edge.
	for len(past) > room || len(past) > 2 && r.At-past[1].At > limits.ClockHistory.Milliseconds() {
		past = past[1:]
	}
	h.readings[topic] = past
}

func (g *Gateway) getClocks(req *http.Request) (any, error) {
	t, err := g.topic(req.Context(), req.PathValue("topic"))
	if err != nil {
		return nil, err
	}
	if !t.Settings.Table.On() {
		return nil, api.Errorf(http.StatusNotFound, "%s has no table", aTopic(t.Name))
	}
	ctx, cancel := context.WithTimeout(req.Context(), glanceWait)
	defer cancel()
	g.noteClock(ctx, t)
	g.clocks.mu.Lock()
	defer g.clocks.mu.Unlock()
	return api.Clocks{Now: time.Now().UnixMilli(), Readings: append([]api.ClockReading{}, g.clocks.readings[t.ID]...)}, nil
}
