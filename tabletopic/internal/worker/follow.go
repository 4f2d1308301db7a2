package worker

import (
	"context"
	"path"
	"slices"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/round"
)

// move is a merge as one partition's log sees it.
type move struct {
	// inputs are the last parts of the merged files' names.
	inputs map[string]bool
	// output has all their rows of the partition, which lie in [base, end).
	output    extent.File
	base, end int64
}

// movesOf yields the moves that a merge allows, with their partitions.
func movesOf(m *round.Merge, yield func(partition int32, m move)) {
	for _, g := range m.Groups {
		inputs := map[string]bool{}
		for _, url := range g.Inputs {
			inputs[path.Base(url)] = true
		}
		for _, run := range g.Runs {
			output := extent.File{Path: g.Path, Size: g.Size, FirstRow: run.FirstRow, Rows: run.Rows}
			yield(run.Partition, move{inputs: inputs, output: output, base: run.Base, end: run.End})
		}
	}
}

// follow points the log at the merged file wherever it points at an input. That
// is right for any extent, since a read keeps to the extent's own offsets, and
// gives a record once however many of its files have it.
func (m move) follow(ctx context.Context, log *metadata.Log) error {
	var list []extent.Extent
	changed := false
	for e, err := range log.Extents(ctx, m.base, m.end) {
		if err != nil {
			return err
		}
		if files := filter(e.Files, func(f extent.File) bool { return !m.inputs[path.Base(f.Path)] }); len(files) < len(e.Files) {
			if e.Files, changed = files, true; !slices.Contains(files, m.output) {
				e.Files = append(files, m.output)
			}
		}
		if n := len(list) - 1; n >= 0 && joinable(&list[n], &e, log.Topic) {
			list[n] = joined(list[n], e)
		} else {
			list = append(list, e)
		}
	}
	if !changed {
		return nil
	}
	return log.Replace(ctx, list[0].Base, list[len(list)-1].End, list...)
}

// joinable reports whether one extent can stand for two, with the files of one
// of them. Retention takes whole extents, so it must stay small beside that.
func joinable(a, b *extent.Extent, topic *metadata.Topic) bool {
	if a.Kind != extent.Table || b.Kind != extent.Table || a.End != b.Base || !includes(a.Files, b.Files) && !includes(b.Files, a.Files) {
		return false
	}
	const share = 16
	s, bytes := &topic.Settings, a.Bytes+b.Bytes
	return bytes <= limits.TableExtentBytes && (s.RetentionBytes < 0 || bytes <= s.RetentionBytes/share) &&
		(s.RetentionMs < 0 || max(b.LastWrite-a.FirstWrite, b.MaxTimestamp-a.MaxTimestamp) <= s.RetentionMs/share)
}

func includes(all, some []extent.File) bool {
	return !slices.ContainsFunc(some, func(f extent.File) bool { return !slices.Contains(all, f) })
}

func joined(a, b extent.Extent) extent.Extent {
	whole := extent.Join([]extent.Extent{a, b})
	if whole.Kind, whole.Files = extent.Table, a.Files; len(b.Files) > len(a.Files) {
		whole.Files = b.Files
	}
	return whole
}
