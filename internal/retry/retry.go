// Package retry paces attempts at something that must succeed in the end.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstPause = 20 * time.Millisecond
	// longestPause is short, so that the end of an outage is noticed soon.
	longestPause = 2 * time.Second
)

// Pause grows with each Wait.
type Pause struct{ next time.Duration }

// New returns a pause at its shortest.
func New() *Pause { return &Pause{next: firstPause} }

// Wait sleeps, with jitter, or returns ctx's error.
func (p *Pause) Wait(ctx context.Context) error {
	d := p.next/2 + rand.N(p.next/2)
	p.next = min(2*p.next, longestPause)
	return Sleep(ctx, d)
}

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
