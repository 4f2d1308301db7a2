package registry

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tarn/tarn/internal/limits"
)

// cache keeps the most recently used values, up to limits.RegistryCacheBytes.
type cache[K comparable, V any] struct {
	mu    sync.Mutex
	lru   *simplelru.LRU[K, sized[V]]
	bytes int
}

type sized[V any] struct {
	value V
	bytes int
}

func newCache[K comparable, V any]() *cache[K, V] {
	c := new(cache[K, V])
	// NewLRU fails only for a size that is not positive.
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, v sized[V]) { c.bytes -= v.bytes })
	return c
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	v, ok := c.lru.Get(key)
	return v.value, ok
}

// add returns the value that the cache holds, which is an earlier one if two
// callers loaded the same key at once.
func (c *cache[K, V]) add(key K, value V, bytes int) V {
	const overhead = 4 * limits.KiB // of even the smallest parsed schema
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.lru.Get(key); ok {
		return v.value
	}
	c.lru.Add(key, sized[V]{value, bytes + overhead})
	for c.bytes += bytes + overhead; c.bytes > limits.RegistryCacheBytes; {
		c.lru.RemoveOldest()
	}
	return value
}
