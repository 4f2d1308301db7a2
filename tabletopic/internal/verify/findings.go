package verify

import (
	"cmp"
	"slices"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
)

// kinds are in the order of a report.
var kinds = []api.FindingKind{
	api.Lost, api.Duplicated, api.Unexpected, api.Unreadable, api.Stale, api.Removed, api.Unproven, api.Expired, api.Superseded,
}

// findings gathers offsets into ranges, and lists only the first of each kind.
type findings struct {
	byKind map[api.FindingKind]*api.Finding
	// last is the newest range of each partition and kind.
	last map[track]*tail
	// recent is the kind of each partition's last record.
	recent []api.FindingKind
}

type track struct {
	partition int32
	kind      api.FindingKind
}

// tail is where a range ends, and its place in the list, if it has one.
type tail struct {
	to     int64
	listed int
}

// add takes a partition's records in order. A range runs on across offsets that
// are no records, so that transaction markers do not cut it to pieces.
func (f *findings) add(kind api.FindingKind, partition int32, offset int64) {
	for len(f.recent) <= int(partition) {
		f.recent = append(f.recent, fine)
	}
	if kind != fine {
		f.extend(kind, api.Range{Partition: partition, From: offset, To: offset}, f.recent[partition] == kind)
	}
	f.recent[partition] = kind
}

// addRange takes a partition's ranges in order, and joins those that touch.
func (f *findings) addRange(kind api.FindingKind, r api.Range) {
	last := f.last[track{r.Partition, kind}]
	f.extend(kind, r, last != nil && last.to+1 == r.From)
}

func (f *findings) extend(kind api.FindingKind, r api.Range, runsOn bool) {
	found, key := f.of(kind), track{r.Partition, kind}
	found.Offsets += r.To - r.From + 1
	switch last := f.last[key]; {
	case runsOn:
		if last.to = r.To; last.listed >= 0 {
			found.Ranges[last.listed].To = r.To
		}
	case len(found.Ranges) < limits.ListedRanges:
		f.last[key], found.Ranges = &tail{r.To, len(found.Ranges)}, append(found.Ranges, r)
	default:
		f.last[key] = &tail{r.To, -1}
		found.MoreRanges++
	}
}

func (f *findings) of(kind api.FindingKind) *api.Finding {
	if f.byKind == nil {
		f.byKind, f.last = map[api.FindingKind]*api.Finding{}, map[track]*tail{}
	}
	if f.byKind[kind] == nil {
		f.byKind[kind] = &api.Finding{Kind: kind}
	}
	return f.byKind[kind]
}

// join takes in others, after which nothing more may be added.
func (f *findings) join(others *findings) {
	for kind, other := range others.byKind {
		found := f.of(kind)
		room := min(len(other.Ranges), limits.ListedRanges-len(found.Ranges))
		found.Ranges = append(found.Ranges, other.Ranges[:room]...)
		found.Offsets += other.Offsets
		found.MoreRanges += other.MoreRanges + int64(len(other.Ranges)-room)
	}
}

func (f *findings) list() []api.Finding {
	list := []api.Finding{}
	for _, kind := range kinds {
		if found := f.byKind[kind]; found != nil {
			slices.SortFunc(found.Ranges, func(a, b api.Range) int {
				return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.From, b.From))
			})
			list = append(list, *found)
		}
	}
	return list
}
