package worker

import (
	"context"
	"fmt"
	"path"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// mendBranch takes off the stream's branch what consumers no longer need. It
// also puts back what they do need, if someone has dropped the branch or the tag.
func (w *sweep) mendBranch(ctx context.Context, s side, t *catalog.Table, missing map[string]bool) error {
	branch, tag := t.SnapshotByName(snapshot.StreamBranch), t.SnapshotByName(snapshot.HeadTag)
	stream := &snapshot.Stream{Ended: w.needs.gone && len(w.needs.rounds) == 0 && (branch != nil || tag != nil)}
	unlisted := w.backing(t)
	err := snapshot.Each(ctx, t.Bucket, branch, func(e snapshot.Entry) {
		w.again = true // the topic's retention frees files without a word
		name, _ := snapshot.NameIn(t, e.FilePath())
		delete(unlisted, name)
		// Only a settled file's round was sure to be seen.
		if id, _ := t.Dir.Parse(name); w.cluster.Settled(id) && !w.needs.has(t.Dir, name) && len(stream.Release) < limits.RemovedFiles {
			stream.Release = append(stream.Release, e.FilePath())
		}
	})
	// What the tag holds beyond main goes to the branch with the next commit.
	if tag == nil {
		tag = t.CurrentSnapshot()
	}
	if err == nil && len(unlisted) > 0 {
		err = snapshot.Each(ctx, t.Bucket, tag, func(e snapshot.Entry) {
			name, _ := snapshot.NameIn(t, e.FilePath())
			delete(unlisted, name)
		})
	}
	if err != nil {
		return err
	}
	for name := range unlisted {
		if !missing[name] && len(stream.Hold) < limits.RemovedFiles {
			file, err := bareEntry(t, w.needs.files[path.Base(name)])
			if err != nil {
				return err
			}
			stream.Hold = append(stream.Hold, file)
		}
	}
	if !stream.Ended && len(stream.Hold)+len(stream.Release) == 0 {
		return nil
	}
	w.again = true
	return w.change(ctx, s, true, func(_ context.Context, c *pendingCommit) error {
		c.edit.Stream = stream
		return nil
	})
}

// bareEntry describes a file by what the log knows of it. That keeps it from deletion, which is all that the branch is for.
func bareEntry(t *catalog.Table, f extent.File) (snapshot.File, error) {
	spec, values := t.PartitionSpec(), map[int]any{}
	for _, field := range spec.Fields() {
		values[field.FieldID] = nil
	}
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentData, layout.URL(t.Bucket, f.Path), iceberg.ParquetFile, values, nil, nil, f.Rows, f.Size)
	if err != nil {
		return snapshot.File{}, fmt.Errorf("describe %s: %w", f.Path, err)
	}
	return snapshot.File{DataFile: builder.Build(), SchemaID: t.CurrentSchema().ID}, nil
}
