package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// writer writes the files of one new snapshot.
type writer struct {
	bucket   objstore.Bucket
	dir      layout.Dir
	id       ids.Object
	snapshot int64
}

func (w *writer) writeManifest(ctx context.Context, schema *iceberg.Schema, spec iceberg.PartitionSpec, entries []iceberg.ManifestEntry) (iceberg.ManifestFile, error) {
	var buf bytes.Buffer
	m, err := iceberg.NewManifestWriter(FormatVersion, &buf, spec, schema, w.snapshot)
	if err != nil {
		return nil, fmt.Errorf("start a manifest: %w", err)
	}
	for _, e := range entries {
		if e.SnapshotID() == w.snapshot {
			err = m.Add(e)
		} else {
			err = m.Existing(e)
		}
		if err != nil {
			return nil, fmt.Errorf("add %s to a manifest: %w", e.DataFile().FilePath(), err)
		}
	}
	if err := m.Close(); err != nil {
		return nil, fmt.Errorf("finish a manifest: %w", err)
	}
	url, err := w.dir.PutMetadata(ctx, w.bucket, layout.Manifest, w.id, buf.Bytes())
	if err != nil {
		return nil, err
	}
	return m.ToManifestFile(url, int64(buf.Len()))
}

func (w *writer) writeList(ctx context.Context, of *table.Snapshot, manifests []iceberg.ManifestFile) (url string, err error) {
	for i, m := range manifests {
		manifests[i] = withEmptyBounds(m)
	}
	var buf bytes.Buffer
	if err := iceberg.WriteManifestList(FormatVersion, &buf, of.SnapshotID, of.ParentSnapshotID, &of.SequenceNumber, 0, manifests); err != nil {
		return "", fmt.Errorf("encode the manifest list: %w", err)
	}
	return w.dir.PutMetadata(ctx, w.bucket, layout.ManifestList, w.id, buf.Bytes())
}

// withEmptyBounds keeps a bound that is the empty string from being written as
// null, as iceberg-go would. Engines take a null bound to mean that all values
// are null, and would skip the manifest in a filtered query.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, s := range summaries {
		for _, bound := range []*[]byte{s.LowerBound, s.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).KeyMetadata(m.KeyMetadata()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).
		Partitions(summaries).Build()
}

// merge returns a list with the same files in fewer manifests. Manifests fall
// into tiers by how many files they hold, and a full tier becomes one manifest
// of a higher tier. So the list grows, and each entry is rewritten, only with
// the logarithm of the table's size, until manifests reach their size limit.
func (w *writer) merge(ctx context.Context, manifests []iceberg.ManifestFile) ([]iceberg.ManifestFile, error) {
	type tier struct{ spec, level int32 }
	tiers := map[tier][]iceberg.ManifestFile{}
	for _, m := range manifests {
		if m.ManifestContent() != iceberg.ManifestContentData || m.Length() >= limits.ManifestBytes {
			continue
		}
		t := tier{spec: m.PartitionSpecID()}
		for n := m.AddedDataFiles() + m.ExistingDataFiles(); n >= limits.ManifestFanIn; n /= limits.ManifestFanIn {
			t.level++
		}
		tiers[t] = append(tiers[t], m)
	}
	for _, members := range tiers {
		if len(members) < limits.ManifestFanIn {
			continue
		}
		merged, err := w.rewrite(ctx, members)
		if err != nil {
			return nil, err
		}
		manifests = append(merged, slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return slices.Contains(members, m) })...)
	}
	return manifests, nil
}

// rewrite joins manifests of one spec. Where a source column was widened
// between them, their partition values differ in type, and they stay apart.
func (w *writer) rewrite(ctx context.Context, manifests []iceberg.ManifestFile) ([]iceberg.ManifestFile, error) {
	joined := map[string]*manifest{}
	for _, file := range manifests {
		m, err := readManifest(ctx, w.bucket, file)
		if err != nil {
			return nil, err
		}
		key := m.spec.PartitionType(m.schema).String()
		if into := joined[key]; into != nil {
			into.entries = append(into.entries, m.entries...)
			if m.schema.ID > into.schema.ID {
				into.schema = m.schema
			}
		} else if len(m.entries) > 0 {
			joined[key] = m
		}
	}
	var out []iceberg.ManifestFile
	for _, m := range joined {
		file, err := w.writeManifest(ctx, m.schema, *m.spec, m.entries)
		if err != nil {
			return nil, err
		}
		out = append(out, file)
	}
	return out, nil
}

// manifest is a manifest's live entries, and the shape that they were written in.
type manifest struct {
	schema  *iceberg.Schema
	spec    *iceberg.PartitionSpec
	entries []iceberg.ManifestEntry
}

func readManifest(ctx context.Context, bucket objstore.Bucket, file iceberg.ManifestFile) (*manifest, error) {
	data, err := layout.GetMetadata(ctx, bucket, file.FilePath())
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(file, data)
	if err != nil {
		return nil, fmt.Errorf("read manifest %s: %w", file.FilePath(), err)
	}
	return m, nil
}

func decodeManifest(file iceberg.ManifestFile, data []byte) (*manifest, error) {
	r, err := iceberg.NewManifestReader(file, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }() // it reads from memory
	m := &manifest{}
	if m.schema, err = r.Schema(); err != nil {
		return nil, err
	}
	if m.spec, err = r.PartitionSpec(); err != nil {
		return nil, err
	}
	for {
		switch e, err := r.ReadEntry(); {
		case errors.Is(err, io.EOF):
			return m, nil
		case err != nil:
			return nil, err
		case e.Status() != iceberg.EntryStatusDELETED:
			m.entries = append(m.entries, e)
		}
	}
}

func readList(ctx context.Context, bucket objstore.Bucket, url string) ([]iceberg.ManifestFile, error) {
	data, err := layout.GetMetadata(ctx, bucket, url)
	if err != nil {
		return nil, err
	}
	list, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("read manifest list %s: %w", url, err)
	}
	return list, nil
}
