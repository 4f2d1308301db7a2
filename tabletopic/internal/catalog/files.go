package catalog

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// A metadata file that no writer's fence covers is named as other catalogs name
// theirs, metadata/VERSION-UUID.metadata.json. It bears no object id, so no
// collector takes it: it goes with the commit that drops it from the table's log.

var versionName = regexp.MustCompile(`^metadata/(\d{5,18})-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(\.gz)?\.metadata\.json$`)

// VersionName returns a new name for a metadata file.
func VersionName(dir layout.Dir, version int64) string {
	return fmt.Sprintf("%smetadata/%05d-%s.metadata.json", dir.Prefix(), version, uuid.New())
}

// ParseVersionName is the inverse of VersionName.
func ParseVersionName(dir layout.Dir, name string) (version int64, ok bool) {
	rest, in := strings.CutPrefix(name, dir.Prefix())
	match := versionName.FindStringSubmatch(rest)
	if !in || match == nil {
		return 0, false
	}
	version, err := strconv.ParseInt(match[1], 10, 64)
	return version, err == nil
}

// TrimLog deletes the files of that form which base still lists and next does not.
func TrimLog(ctx context.Context, base, next *Table) {
	kept := map[string]bool{next.MetadataURL: true}
	for entry := range next.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	for entry := range base.PreviousFiles() {
		name, err := layout.NameOf(next.Bucket, entry.MetadataFile)
		if _, versioned := ParseVersionName(next.Dir, name); err == nil && versioned && !kept[entry.MetadataFile] {
			_ = next.Bucket.Delete(ctx, name) // the commit stands; a failure leaves one small file
		}
	}
}

// Purge deletes what Tarn and the catalog wrote for a topic's table, and leaves what engines did.
func Purge(ctx context.Context, bucket objstore.Bucket, dir layout.Dir) error {
	return bucket.List(ctx, dir.Prefix(), func(file objstore.Info) error {
		_, ours := dir.Parse(file.Name)
		if _, versioned := ParseVersionName(dir, file.Name); ours || versioned {
			return bucket.Delete(ctx, file.Name)
		}
		return nil
	})
}
