package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// warehouse holds engines' own tables, at NAMESPACE/FOLDER. No collector looks there.
const warehouse = "warehouse/"

// inside returns the name in the bucket of something in dir, or of dir itself.
func inside(bucket objstore.Bucket, dir layout.Dir, url string) (name string, ok bool) {
	name, err := layout.NameOf(bucket, strings.TrimRight(url, "/"))
	tidy := fs.ValidPath(name) && !strings.ContainsAny(name, "\\\x00")
	return name, err == nil && tidy && strings.HasPrefix(name+"/", dir.Prefix())
}

// confined reads only in one table's folder. The catalog does not open the
// manifests of a commit, so they may name another table's files, which Tarn
// would otherwise show, or copy, to a user with no right to them.
type confined struct {
	objstore.Bucket
	dir layout.Dir
}

func (c confined) Get(ctx context.Context, name string, pos, length int64) ([]byte, error) {
	if !strings.HasPrefix(name, c.dir.Prefix()) {
		return nil, fmt.Errorf("the table lists %s, which is outside its location: remove that file from the table", layout.URL(c.Bucket, name))
	}
	return c.Bucket.Get(ctx, name, pos, length)
}

// folderOf checks the location of a new table. All lie at one depth, so none is inside another.
func folderOf(bucket objstore.Bucket, namespace, location string) (string, error) {
	parent := layout.Dir(warehouse + namespace)
	folder, ok := inside(bucket, parent, location)
	if !ok || !validName(strings.ToLower(strings.TrimPrefix(folder, parent.Prefix()))) {
		return "", fmt.Errorf("%w: a table's location must be %sFOLDER, in letters, digits, '_' and '-', or be left to the catalog",
			errInvalid, layout.URL(bucket, parent.Prefix()))
	}
	return folder, nil
}

// pathProperties tell engines where to write.
var pathProperties = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}

// checkPaths refuses a version that names something outside dir which base did not. base may be nil.
func checkPaths(bucket objstore.Bucket, dir layout.Dir, base, next table.Metadata) error {
	known := pathsOf(base)
	for url := range pathsOf(next) {
		if _, ok := inside(bucket, dir, url); !ok && !known[url] {
			return fmt.Errorf("%w: %q is outside the table's location, %s", errInvalid, url, layout.URL(bucket, string(dir)))
		}
	}
	return nil
}

func pathsOf(meta table.Metadata) map[string]bool {
	if meta == nil {
		return nil
	}
	paths, properties := map[string]bool{}, meta.Properties()
	for _, s := range meta.Snapshots() {
		paths[s.ManifestList] = true
	}
	for s := range meta.Statistics() {
		paths[s.StatisticsPath] = true
	}
	for s := range meta.PartitionStatistics() {
		paths[s.StatisticsPath] = true
	}
	for _, key := range pathProperties {
		if url, ok := properties[key]; ok {
			paths[url] = true
		}
	}
	return paths
}

// checkChange refuses what no engine may do to a table.
func checkChange(base *Table, next table.Metadata, hasTopic bool) error {
	switch {
	case strings.TrimRight(layout.Canonical(next.Location()), "/") != layout.URL(base.Bucket, string(base.Dir)):
		return fmt.Errorf("%w: a table's location cannot change", errInvalid)
	case next.TableUUID() != base.TableUUID():
		return fmt.Errorf("%w: a table's UUID cannot change", errInvalid)
	}
	if hasTopic {
		if what := breach(base.Metadata, next); what != "" {
			return fmt.Errorf("%w: %s is a topic's table, and Tarn could not go on filling it after a change to %s", errInvalid, base.Name, what)
		}
	}
	return checkPaths(base.Bucket, base.Dir, base.Metadata, next)
}

// breach names something that the worker relies on and next has changed, or returns "".
func breach(base, next table.Metadata) string {
	if next.Version() != base.Version() {
		return "its format version"
	}
	if key := changedKey(base.Properties(), next.Properties(), "tarn.", func(a, b string) bool { return a == b }); key != "" {
		return "the property " + key
	}
	if name := changedKey(refsOf(base), refsOf(next), "tarn-", func(a, b table.SnapshotRef) bool { return a.Equals(b) }); name != "" {
		return "the branch " + name
	}
	// Rounds that wait for their commit name these by id.
	schemas := next.Schemas()
	for _, old := range base.Schemas() {
		if !slices.ContainsFunc(schemas, func(s *iceberg.Schema) bool { return s.ID == old.ID }) {
			return "its earlier schemas"
		}
	}
	for _, old := range base.PartitionSpecs() {
		if next.PartitionSpecByID(old.ID()) == nil {
			return "its earlier partition specs"
		}
	}
	if column := changedColumn(base.CurrentSchema().Fields(), next.CurrentSchema().Fields()); column != "" {
		return fmt.Sprintf("the column %s (only optional columns may be added)", column)
	}
	return ""
}

// changedKey returns a key with the prefix that was added, removed or changed.
func changedKey[V any](base, next map[string]V, prefix string, equal func(a, b V) bool) string {
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(base)), maps.Keys(next)) {
		before, was := base[key]
		after, is := next[key]
		if strings.HasPrefix(key, prefix) && (was != is || !equal(before, after)) {
			return key
		}
	}
	return ""
}

// changedColumn returns a column that was dropped, renamed or retyped, or added as a required one.
func changedColumn(base, next []iceberg.NestedField) string {
	added := map[int]iceberg.NestedField{}
	for _, field := range next {
		added[field.ID] = field
	}
	for _, old := range base {
		now, kept := added[old.ID]
		delete(added, old.ID)
		if !kept || now.Name != old.Name || now.Required != old.Required || now.Type.Type() != old.Type.Type() {
			return old.Name
		}
		if nested, ok := old.Type.(iceberg.NestedType); !ok && !now.Type.Equals(old.Type) {
			return old.Name
		} else if ok {
			if inner := changedColumn(nested.Fields(), now.Type.(iceberg.NestedType).Fields()); inner != "" {
				return old.Name + "." + inner
			}
		}
	}
	for _, field := range added {
		if field.Required {
			return field.Name
		}
	}
	return ""
}
