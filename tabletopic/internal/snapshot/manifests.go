package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// writer makes one new snapshot from the files of another. Nothing is written before finish.
type writer struct {
	table    *catalog.Table
	id       ids.Object
	snapshot int64
	from     *table.Snapshot

	// manifests stay as they are, and kept is what is left of those that lost files.
	manifests []iceberg.ManifestFile
	kept      []*manifest
	removed   []Entry
	// changes record the files that come and go.
	changes pile
}

// remove takes files out, or returns ErrGone.
func (w *writer) remove(ctx context.Context, urls []string) error {
	missing, err := w.drop(ctx, urls, false)
	for url := range missing {
		return fmt.Errorf("%w: %s", ErrGone, url)
	}
	return err
}

// drop takes files out, and returns those that it did not find. Unless a file
// may be listed twice, it reads manifests only until it has found them all.
// That is soon, since it starts with the newest and upkeep works on new files.
func (w *writer) drop(ctx context.Context, urls []string, twice bool) (missing map[string]bool, err error) {
	wanted, missing := map[string]bool{}, map[string]bool{}
	for _, url := range urls {
		wanted[url], missing[url] = true, true
	}
	slices.SortStableFunc(w.manifests, func(a, b iceberg.ManifestFile) int { return cmp.Compare(b.MinSequenceNum(), a.MinSequenceNum()) })
	var untouched []iceberg.ManifestFile
	for _, file := range w.manifests {
		if len(wanted) == 0 || len(missing) == 0 && !twice {
			untouched = append(untouched, file)
			continue
		}
		m, err := readManifest(ctx, w.table.Bucket, file)
		if err != nil {
			return nil, err
		}
		before := len(m.entries)
		m.entries = slices.DeleteFunc(m.entries, func(e iceberg.ManifestEntry) bool {
			url := e.DataFile().FilePath()
			if wanted[url] {
				delete(missing, url)
				sequence := e.SequenceNum()
				w.removed = append(w.removed, m.entry(e))
				w.changes.put(m.shape, iceberg.NewManifestEntry(iceberg.EntryStatusDELETED, &w.snapshot, &sequence, e.FileSequenceNum(), e.DataFile()))
			}
			return wanted[url]
		})
		if len(m.entries) == before {
			untouched = append(untouched, file)
		} else if len(m.entries) > 0 {
			w.kept = append(w.kept, m)
		}
	}
	w.manifests = untouched
	return missing, nil
}

// finish adds files, writes the snapshot's manifests, and returns the URL of their list.
func (w *writer) finish(ctx context.Context, of *table.Snapshot, add []File) (url string, err error) {
	for _, f := range add {
		s := shape{content: iceberg.ManifestContentDeletes}
		if f.ContentType() == iceberg.EntryContentData {
			s.content = iceberg.ManifestContentData
		}
		if s.schema, s.spec, err = Shape(w.table, f.SchemaID, int(f.SpecID())); err != nil {
			return "", err
		}
		w.changes.put(s, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &w.snapshot, nil, nil, f.DataFile))
	}
	if err := w.merge(ctx); err != nil {
		return "", err
	}
	var list []iceberg.ManifestFile
	for _, m := range slices.Concat(w.changes, w.kept) {
		file, err := w.writeManifest(ctx, m)
		if err != nil {
			return "", err
		}
		list = append(list, file)
	}
	list = append(list, w.manifests...)
	for i, m := range list {
		list[i] = withEmptyBounds(m)
	}
	var buf bytes.Buffer
	if err := iceberg.WriteManifestList(FormatVersion, &buf, of.SnapshotID, of.ParentSnapshotID, &of.SequenceNumber, 0, list); err != nil {
		return "", fmt.Errorf("encode the manifest list: %w", err)
	}
	return w.table.Dir.PutMetadata(ctx, w.table.Bucket, layout.ManifestList, w.id, buf.Bytes())
}

func (w *writer) writeManifest(ctx context.Context, m *manifest) (iceberg.ManifestFile, error) {
	var buf bytes.Buffer
	out, err := iceberg.NewManifestWriter(FormatVersion, &buf, m.spec, m.schema, w.snapshot, iceberg.WithManifestWriterContent(m.content))
	if err != nil {
		return nil, fmt.Errorf("start a manifest: %w", err)
	}
	for _, e := range m.entries {
		switch {
		case e.SnapshotID() != w.snapshot:
			err = out.Existing(e)
		case e.Status() == iceberg.EntryStatusDELETED:
			err = out.Delete(e)
		default:
			err = out.Add(e)
		}
		if err != nil {
			return nil, fmt.Errorf("add %s to a manifest: %w", e.DataFile().FilePath(), err)
		}
	}
	if err := out.Close(); err != nil {
		return nil, fmt.Errorf("finish a manifest: %w", err)
	}
	url, err := w.table.Dir.PutMetadata(ctx, w.table.Bucket, layout.Manifest, w.id, buf.Bytes())
	if err != nil {
		return nil, err
	}
	return out.ToManifestFile(url, int64(buf.Len()))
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

// merge puts the same files in fewer manifests. Manifests fall into tiers by
// how many files they hold, and a full tier becomes one manifest of a higher
// tier. So the list grows, and each entry is rewritten, only with the logarithm
// of the table's size, until manifests reach their size limit.
func (w *writer) merge(ctx context.Context) error {
	type tier struct {
		content     iceberg.ManifestContent
		spec, level int32
	}
	tiers := map[tier][]iceberg.ManifestFile{}
	for _, m := range w.manifests {
		if m.Length() >= limits.ManifestBytes {
			continue
		}
		t := tier{content: m.ManifestContent(), spec: m.PartitionSpecID()}
		for n := m.AddedDataFiles() + m.ExistingDataFiles(); n >= limits.ManifestFanIn; n /= limits.ManifestFanIn {
			t.level++
		}
		tiers[t] = append(tiers[t], m)
	}
	for _, members := range tiers {
		if len(members) < limits.ManifestFanIn {
			continue
		}
		members = members[:min(len(members), 2*limits.ManifestFanIn)] // another engine may have left thousands
		var joined pile
		err := eachManifest(ctx, w.table.Bucket, members, func(m *manifest) { joined.put(m.shape, m.entries...) })
		if err != nil {
			return err
		}
		w.kept = append(w.kept, joined...)
		w.manifests = slices.DeleteFunc(w.manifests, func(m iceberg.ManifestFile) bool { return slices.Contains(members, m) })
	}
	return nil
}

// pile sorts entries into as few manifests as can hold them.
type pile []*manifest

func (p *pile) put(s shape, entries ...iceberg.ManifestEntry) {
	if len(entries) == 0 {
		return
	}
	i := slices.IndexFunc(*p, func(m *manifest) bool { return m.fits(s) })
	if i < 0 {
		i, *p = 0, slices.Insert(*p, 0, &manifest{shape: s}) // lists have the newest first
	}
	m := (*p)[i]
	if m.entries = append(m.entries, entries...); s.schema.ID > m.schema.ID {
		m.schema = s.schema
	}
}
