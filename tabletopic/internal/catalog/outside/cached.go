package outside

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tarn/tarn/internal/limits"
)

// cached holds something that a server gives out for a time, such as a token.
// It fetches the next halfway through that time, and while that fails, makes
// do with the one that it has.
type cached[T any] struct {
	// fetch returns a value and when it expires, which is zero if the server did not say.
	fetch    func(context.Context) (T, time.Time, error)
	held     atomic.Pointer[lease[T]]
	fetching singleflight.Group
}

type lease[T any] struct {
	value          T
	stale, expires time.Time
}

// assumedLife is that of a value whose server names none.
const assumedLife = 10 * time.Minute

func (c *cached[T]) get(ctx context.Context) (value T, err error) {
	held := c.held.Load()
	if held != nil && time.Now().Before(held.stale) {
		return held.value, nil
	}
	fetched := c.fetching.DoChan("", func() (any, error) {
		// Others wait for this too, so it does not end with its first caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limits.CatalogCall)
		defer cancel()
		value, expires, err := c.fetch(ctx)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		if expires.IsZero() {
			expires = now.Add(assumedLife)
		}
		next := &lease[T]{value: value, stale: now.Add(expires.Sub(now) / 2), expires: expires}
		c.held.Store(next)
		return next, nil
	})
	if held != nil && time.Until(held.expires) > limits.CatalogCall {
		return held.value, nil
	}
	select {
	case <-ctx.Done():
		return value, context.Cause(ctx)
	case result := <-fetched:
		if result.Err != nil {
			return value, result.Err
		}
		return result.Val.(*lease[T]).value, nil
	}
}

// forget drops a value that the server has refused.
func (c *cached[T]) forget() { c.held.Store(nil) }
