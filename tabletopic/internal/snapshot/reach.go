package snapshot

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// Reach calls visit with the URL of every file that a reader of any of the
// table's snapshots may open. After an error, the list is not whole.
func Reach(ctx context.Context, bucket objstore.Bucket, t *catalog.Table, visit func(url string)) error {
	visit(t.MetadataURL)
	for entry := range t.PreviousFiles() {
		visit(entry.MetadataFile)
	}
	seen := map[string]bool{}
	for _, s := range t.Snapshots() {
		visit(s.ManifestList)
		list, err := readList(ctx, bucket, s.ManifestList)
		if err != nil {
			return err
		}
		for _, file := range list {
			if seen[file.FilePath()] {
				continue
			}
			seen[file.FilePath()] = true
			visit(file.FilePath())
			m, err := readManifest(ctx, bucket, file)
			if err != nil {
				return err
			}
			for _, e := range m.entries {
				visit(e.DataFile().FilePath())
			}
		}
	}
	return nil
}

// Files returns the files that make up the table now.
func Files(ctx context.Context, bucket objstore.Bucket, t *catalog.Table) ([]iceberg.DataFile, error) {
	current := t.CurrentSnapshot()
	if current == nil {
		return nil, nil
	}
	list, err := readList(ctx, bucket, current.ManifestList)
	if err != nil {
		return nil, err
	}
	var files []iceberg.DataFile
	for _, file := range list {
		m, err := readManifest(ctx, bucket, file)
		if err != nil {
			return nil, err
		}
		for _, e := range m.entries {
			files = append(files, e.DataFile())
		}
	}
	return files, nil
}
