package upkeep

import (
	"context"
	"errors"
	"sort"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

const (
	// largeExtent is the size at which a GET is mostly transfer, and merging gains nothing.
	largeExtent = 2 * limits.MiB
	// mergedExtent is the most that one merge makes.
	mergedExtent = 16 * limits.MiB
	// leastRun is the fewest extents worth merging.
	leastRun = 4
)

// merge joins the small extents of the partitions that have been written to.
func (k *Keeper) merge(ctx context.Context) error {
	written, err := k.Store.Flushed(ctx, k.Writer.ID())
	if err != nil {
		return err
	}
	var runs []run
	for _, id := range written {
		l, err := k.Store.Log(ctx, id)
		if errors.Is(err, metadata.ErrNoTopic) {
			continue
		}
		if err != nil {
			return err
		}
		// A shared table's segments are about to go anyway.
		if l.Owner != k.Writer.ID() || l.Topic.Deleted || l.Topic.Settings.Table.Shared() {
			continue
		}
		for _, part := range aroundTableEnd(l) {
			for _, extents := range pick(part, min(mergedExtent, k.Memory), mergeSpan(&l.Topic.Settings)) {
				runs = append(runs, run{id, extents})
			}
		}
	}
	return k.rewrite(ctx, runs)
}

// aroundTableEnd keeps the extents that a table lacks apart from the others. The
// first write of the oldest is the table's lag, which joining them would overstate.
func aroundTableEnd(l *metadata.Log) [2][]extent.Extent {
	all := l.Recent()
	cut := sort.Search(len(all), func(i int) bool { return all[i].End > l.TableEnd })
	return [2][]extent.Extent{all[cut:], all[:cut]}
}

// mergeSpan returns how far apart in time one extent's records may be, since
// retention and compaction take an extent whole.
func mergeSpan(s *settings.Topic) int64 {
	if s.Delete && s.RetentionMs >= 0 {
		return min(s.SegmentMs, s.RetentionMs/8)
	}
	return s.SegmentMs
}

// pick returns the runs to merge, newest first. A run takes in an older extent
// only if that is no larger than the run, or than the others. So a byte is
// rewritten only as its extent doubles, and a slow partition has few extents.
func pick(extents []extent.Extent, maxBytes, maxSpan int64) (runs [][]extent.Extent) {
	for end := len(extents); end > 0; {
		start, size, best := end, int64(0), end
		for ; start > 0; start-- {
			e := &extents[start-1]
			if e.Kind != extent.Segment || e.Span.Len >= largeExtent ||
				size+e.Span.Len > maxBytes || extents[end-1].LastWrite-e.FirstWrite > maxSpan {
				break
			}
			if e.Span.Len <= size {
				best = start - 1
			}
			size += e.Span.Len
		}
		if end-best >= leastRun {
			runs, end = append(runs, extents[best:end]), best
		} else {
			end--
		}
	}
	return runs
}
