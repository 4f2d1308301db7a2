package datafile

import (
	"maps"
	"sync"

	"github.com/tarn/tarn/internal/limits"
)

const (
	// aheadBytes bounds how much of a file one replay reads before it needs it.
	aheadBytes = 8 * limits.MiB
	// A replay counts as abandoned once this many blocks have been read without it.
	abandonedAfter = 1024
)

// replays shares the cache among those who read files from block to block. If
// they read further ahead than it holds, each would evict what the others have
// yet to use, and bytes would be fetched again and again.
type replays struct {
	mu    sync.Mutex
	reads int
	// waiting has each replay under the block that it will want next.
	waiting map[nextBlock]replay
}

type nextBlock struct {
	path  string
	block int
}

type replay struct{ blocks, lastRead int }

// advance notes a read. It returns how many blocks the replay has read before
// it, and how many replays there are.
func (r *replays) advance(path string, block, end int) (blocks, count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reads++; r.reads%abandonedAfter == 0 {
		maps.DeleteFunc(r.waiting, func(_ nextBlock, other replay) bool { return other.lastRead < r.reads-abandonedAfter })
	}
	blocks = r.waiting[nextBlock{path, block}].blocks
	delete(r.waiting, nextBlock{path, block})
	if count = len(r.waiting) + 1; block+1 < end {
		r.waiting[nextBlock{path, block + 1}] = replay{blocks + 1, r.reads}
	}
	return blocks, count
}

// request loads a window of blocks at a time, which takes at most one request
// for each column, and starts on the next window halfway through this one. The
// window grows as the replay goes on, so a single look-up costs one block.
func (f *File) request(v *view, block, end int) {
	before, count := f.source.replays.advance(f.Path, block, end)
	// A replay holds a window and a half that it has not used, and as much that it just has.
	room := min(aheadBytes, f.source.bound/int64(4*count))
	window := max(1, min(4*before, int(room*int64(len(f.Blocks))/f.size)))

	needed := f.spans(block, block+1)
	if !f.source.has(f.Path, needed) {
		v.want(f.spans(block, min(block+window, end))...)
		return
	}
	v.want(needed...)
	if next := block + (window+1)/2; before > 0 && next < end && !f.source.has(f.Path, f.spans(next, next+1)) {
		v.want(f.spans(block+1, min(next+window, end))...)
	}
}
