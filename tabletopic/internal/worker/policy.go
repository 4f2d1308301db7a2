package worker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tarn/tarn/internal/limits"
)

// policy chooses which files of one table partition to merge. It has no clock
// and does no I/O.
//
// A merged file is one generation older than the oldest of its inputs, and
// files of the last generation are left alone. So a row is rewritten at most
// limits.MergeGenerations times, unless deletes call for more.
type policy struct {
	// target is the size that merged files aim at, and inputs the most files that one is made of.
	target int64
	inputs int
	// window, unless 0, keeps files apart whose latest timestamps lie in
	// different spans of that many milliseconds. Retention takes whole files.
	window int64
}

const (
	// quietFanIn is how many files are worth a merge once no more are coming.
	quietFanIn = 4
	// A file is rewritten for its deletes alone once one row in foldShare is deleted.
	foldShare = 5
)

func (p policy) small(c *candidate) bool { return c.size < p.target/2 }

// groups returns the merges that are due. quiet says that the partition has had no writes for a while.
func (p policy) groups(files []*candidate, quiet bool) (groups [][]*candidate) {
	windows := map[int64][]*candidate{}
	for _, c := range files {
		var w int64
		if p.window > 0 {
			w = c.newest / p.window
		}
		windows[w] = append(windows[w], c)
	}
	for _, w := range slices.Sorted(maps.Keys(windows)) {
		groups = append(groups, p.groupsOf(windows[w], quiet)...)
	}
	return groups
}

func (p policy) groupsOf(left []*candidate, quiet bool) (groups [][]*candidate) {
	slices.SortFunc(left, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.url, b.url))
	})
	take := func(group []*candidate) {
		groups = append(groups, group)
		left = slices.DeleteFunc(left, func(c *candidate) bool { return slices.Contains(group, c) })
	}

	// Enough files of one generation, or enough bytes.
	for generation := range limits.MergeGenerations {
		peers := filter(left, func(c *candidate) bool { return c.generation == generation && p.small(c) })
		for len(peers) > 1 {
			n, size := p.fit(peers)
			if n == len(peers) && n < limits.MergeFanIn && size < p.target*3/4 {
				break
			}
			take(peers[:n])
			peers = peers[n:]
		}
	}

	// What is left when the writes end. The last generation is kept for full merges.
	if quiet {
		rest := filter(left, func(c *candidate) bool { return c.generation < limits.MergeGenerations-1 && p.small(c) })
		slices.SortStableFunc(rest, func(a, b *candidate) int { return cmp.Compare(a.rows, b.rows) })
		n, _ := p.fit(rest)
		if rest = doubling(rest[:n], func(c *candidate) int64 { return c.rows }); len(rest) >= quietFanIn {
			take(rest)
		}
	}

	for worn := filter(left, func(c *candidate) bool { return p.worn(c, quiet) }); len(worn) > 0; {
		n, _ := p.fit(worn)
		take(worn[:n])
		worn = worn[n:]
	}
	return groups
}

// worn reports whether a file is worth rewriting for its deletes. A new small one is about to be merged anyway.
func (p policy) worn(c *candidate, quiet bool) bool {
	if quiet && c.deleted > 0 && c.size <= p.target/8 {
		return true
	}
	return c.deleted > 0 && c.deleted*foldShare >= c.rows && (quiet || c.generation > 0 || !p.small(c))
}

// fit returns how many of the first files one merge takes, and their size. It takes the first whatever its size.
func (p policy) fit(files []*candidate) (n int, size int64) {
	for ; n < min(len(files), p.inputs) && (n == 0 || size+files[n].size <= p.target); n++ {
		size += files[n].size
	}
	return n, size
}

// generationOf returns that of the file which a group becomes. One that has
// lost rows may have become small, so it is never of the last.
func generationOf(group []*candidate) int {
	oldest, last := 0, limits.MergeGenerations
	for _, c := range group {
		if oldest = max(oldest, c.generation); c.deleted > 0 {
			last = limits.MergeGenerations - 1
		}
	}
	return min(oldest+1, last)
}

// combinable chooses delete files to make one of. left tells how many of a file's deletes still count.
func combinable(files []*deleteFile, left func(*deleteFile) int64, quiet bool) []*deleteFile {
	enough := limits.MergeFanIn
	if quiet {
		enough = quietFanIn
	}
	files = slices.SortedStableFunc(slices.Values(files), func(a, b *deleteFile) int { return cmp.Compare(left(a), left(b)) })
	var rows int64
	if n := slices.IndexFunc(files, func(d *deleteFile) bool { rows += left(d); return rows > limits.CombinedDeletes }); n >= 0 {
		files = files[:n]
	}
	if alike := doubling(files, left); len(alike) >= enough {
		return alike
	}
	return filter(files, func(d *deleteFile) bool { return quiet && 2*left(d) < d.Count() })
}

// doubling returns the most of the first items whose heaviest weighs no more
// than the others together, so that nothing is rewritten but to at least double.
func doubling[T any](ascending []T, weight func(T) int64) []T {
	var n int
	var sum int64
	for i, item := range ascending {
		if weight(item) <= sum {
			n = i + 1
		}
		sum += weight(item)
	}
	return ascending[:n]
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
