package datafile

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache keeps the most recently used values, up to a total cost in bytes. It is
// safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[K, costed[V]]
	used, bound int64
}

type costed[V any] struct {
	value V
	cost  int64
}

// NewCache returns a cache of that many bytes.
func NewCache[K comparable, V any](bound int64) *Cache[K, V] {
	c := &Cache[K, V]{bound: bound}
	// NewLRU fails only for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, e costed[V]) { c.used -= e.cost })
	return c
}

// Get returns a value, and counts that as a use.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	return e.value, ok
}

// Put adds a value. It stays until the next Put even if it is over the bound alone.
func (c *Cache[K, V]) Put(key K, value V, cost int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, costed[V]{value, cost})
	for c.used += cost; c.used > c.bound && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}

// Remove forgets a value.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
