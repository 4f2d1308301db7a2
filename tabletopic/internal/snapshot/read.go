package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro/ocf"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// Entry is a file as a snapshot lists it.
type Entry struct {
	File
	// Sequence orders data against deletes.
	Sequence int64
}

// Each calls visit with every data file and delete file of a snapshot. A nil snapshot has none.
func Each(ctx context.Context, bucket objstore.Bucket, s *table.Snapshot, visit func(Entry)) error {
	list, err := manifestsOf(ctx, bucket, s)
	if err != nil {
		return err
	}
	return eachEntry(ctx, bucket, list, visit)
}

// Live returns what Each visits.
func Live(ctx context.Context, bucket objstore.Bucket, s *table.Snapshot) (entries []Entry, err error) {
	err = Each(ctx, bucket, s, func(e Entry) { entries = append(entries, e) })
	return entries, err
}

// Deletes returns a snapshot's delete files, and reads no manifest of data files.
func Deletes(ctx context.Context, bucket objstore.Bucket, s *table.Snapshot) (entries []Entry, err error) {
	list, err := manifestsOf(ctx, bucket, s)
	if err != nil {
		return nil, err
	}
	list = slices.DeleteFunc(list, func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentData })
	err = eachEntry(ctx, bucket, list, func(e Entry) { entries = append(entries, e) })
	return entries, err
}

// Diff returns the files that only to lists, and those that only from does. The
// two need not be related. It reads just the manifests that they do not share.
func Diff(ctx context.Context, bucket objstore.Bucket, from, to *table.Snapshot) (added, removed []Entry, err error) {
	if from != nil && to != nil && from.SnapshotID == to.SnapshotID {
		return nil, nil, nil
	}
	before, err := manifestsOf(ctx, bucket, from)
	if err != nil {
		return nil, nil, err
	}
	after, err := manifestsOf(ctx, bucket, to)
	if err != nil {
		return nil, nil, err
	}
	before, after = without(before, after), without(after, before)
	if err := eachEntry(ctx, bucket, before, func(e Entry) { removed = append(removed, e) }); err != nil {
		return nil, nil, err
	}
	if err := eachEntry(ctx, bucket, after, func(e Entry) { added = append(added, e) }); err != nil {
		return nil, nil, err
	}
	return without(added, removed), without(removed, added), nil
}

// without returns the files that others lacks.
func without[T interface{ FilePath() string }](files, others []T) (rest []T) {
	in := make(map[string]bool, len(others))
	for _, f := range others {
		in[f.FilePath()] = true
	}
	for _, f := range files {
		if !in[f.FilePath()] {
			rest = append(rest, f)
		}
	}
	return rest
}

// shape is what a manifest's entries have in common.
type shape struct {
	content iceberg.ManifestContent
	schema  *iceberg.Schema
	spec    iceberg.PartitionSpec
}

// fits reports whether entries of both shapes can share a manifest. Where a
// source column was widened between them, their partition values differ in type.
func (s *shape) fits(o shape) bool {
	return s.content == o.content && s.spec.ID() == o.spec.ID() &&
		(s.schema == o.schema || s.spec.PartitionType(s.schema).Equals(o.spec.PartitionType(o.schema)))
}

// manifest is a manifest's entries. One that was read has only the live ones.
type manifest struct {
	shape
	entries []iceberg.ManifestEntry
}

func (m *manifest) entry(e iceberg.ManifestEntry) Entry {
	return Entry{File: File{DataFile: e.DataFile(), SchemaID: m.schema.ID}, Sequence: e.SequenceNum()}
}

func eachEntry(ctx context.Context, bucket objstore.Bucket, list []iceberg.ManifestFile, visit func(Entry)) error {
	return eachManifest(ctx, bucket, list, func(m *manifest) {
		for _, e := range m.entries {
			visit(m.entry(e))
		}
	})
}

// parallelReads bounds the manifests that one call fetches at once.
const parallelReads = 8

// eachManifest decodes one manifest at a time, in order.
func eachManifest(ctx context.Context, bucket objstore.Bucket, list []iceberg.ManifestFile, visit func(*manifest)) error {
	for files := range slices.Chunk(list, parallelReads) {
		data := make([][]byte, len(files))
		var reads errgroup.Group
		for i, file := range files {
			reads.Go(func() (err error) {
				data[i], err = layout.GetMetadata(ctx, bucket, file.FilePath())
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for i, file := range files {
			m, err := decodeManifest(file, data[i])
			if err != nil {
				return fmt.Errorf("read manifest %s: %w", file.FilePath(), err)
			}
			visit(m)
		}
	}
	return nil
}

func readManifest(ctx context.Context, bucket objstore.Bucket, file iceberg.ManifestFile) (m *manifest, err error) {
	err = eachManifest(ctx, bucket, []iceberg.ManifestFile{file}, func(read *manifest) { m = read })
	return m, err
}

func decodeManifest(file iceberg.ManifestFile, data []byte) (*manifest, error) {
	r, err := iceberg.NewManifestReader(file, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }() // it reads from memory
	m := &manifest{shape: shape{content: file.ManifestContent()}}
	if m.schema, err = r.Schema(); err != nil {
		if m.schema, err = headerSchema(data); err != nil {
			return nil, err
		}
	}
	spec, err := r.PartitionSpec()
	if err != nil {
		return nil, err
	}
	for m.spec = *spec; ; {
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

// headerSchema returns the schema in a manifest's header. iceberg-go insists on the
// key schema-id beside it, which Iceberg's Java library does not write.
func headerSchema(manifest []byte) (*iceberg.Schema, error) {
	header, err := ocf.NewReader(bytes.NewReader(manifest))
	if err != nil {
		return nil, err
	}
	defer func() { _ = header.Close() }() // it reads from memory
	schema := new(iceberg.Schema)
	return schema, json.Unmarshal(header.Metadata()["schema"], schema)
}

// manifestsOf returns those of a snapshot's manifests that list a live file.
func manifestsOf(ctx context.Context, bucket objstore.Bucket, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	list, err := readList(ctx, bucket, s.ManifestList)
	return slices.DeleteFunc(list, func(m iceberg.ManifestFile) bool { return !m.HasAddedFiles() && !m.HasExistingFiles() }), err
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
