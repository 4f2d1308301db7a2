// Package keyindex finds the rows that a table has for some keys.
//
// The table is its own index: every row holds its key in _kafka.key, whoever
// wrote the file. So there is nothing to store, to hand over after a failure,
// or to bring up to date after a merge or a rollback. What a worker remembers
// is derived from single files, which never change, and can be forgotten at any
// time. Files that the cache has no room for are scanned, one page at a time.
package keyindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/anyfile"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

// Cache remembers what files hold, for all of a worker's tables. It is safe for concurrent use.
type Cache struct {
	files *datafile.Cache[string, contents]
	// share is how much one table's keys may take. If a table put in more than
	// the cache holds, each search would evict what the next one needs first.
	share int64
}

// contents is a data file's rows in order of key, or what a delete file deletes.
type contents struct {
	rows    []entry
	deleted deletes.Set
}

type entry struct {
	key keys.ID
	row uint32
}

const (
	entryBytes = 16
	// fileBytes is about what the cache spends on a file beside its contents.
	fileBytes = 512
)

// NewCache returns a cache of that many bytes.
func NewCache(bytes int64) *Cache {
	return &Cache{files: datafile.NewCache[string, contents](bytes), share: bytes * 3 / 4}
}

// Index searches one set of files. Calls must not overlap.
type Index struct {
	// Missing has the data files that searches passed over, because the bucket
	// lacks them. Their rows are lost, and the rebuild that brings them back
	// could never be committed if the rounds before it waited for them.
	Missing []string

	cache  *Cache
	bucket objstore.Bucket
	write  settings.TableWrite
	keyID  int
	data   []iceberg.DataFile
	// unread are the delete files that deleted lacks.
	unread  []iceberg.DataFile
	deleted deletes.Set
}

// New returns an index of no files, for a table with the schema.
func New(cache *Cache, bucket objstore.Bucket, schema *iceberg.Schema, write settings.TableWrite) (*Index, error) {
	key, ok := schema.FindFieldByName(columns.EnvelopeName + ".key")
	if !ok {
		return nil, fmt.Errorf("somebody has changed the column %s.key, which upserts need, and must change it back", columns.EnvelopeName)
	}
	return &Index{cache: cache, bucket: bucket, write: write, keyID: key.ID, deleted: deletes.Set{}}, nil
}

// Add takes a data file or a delete file. Equality deletes are passed over: a
// row that one has deleted is found, and deleting it again does no harm.
func (x *Index) Add(f iceberg.DataFile) {
	switch f.ContentType() {
	case iceberg.EntryContentData:
		x.data = append(x.data, f)
	case iceberg.EntryContentPosDeletes:
		x.unread = append(x.unread, f)
	}
}

// Delete takes rows that no delete file names yet.
func (x *Index) Delete(rows deletes.Set) { x.deleted.Merge(rows) }

// Place is where a row is.
type Place struct {
	File iceberg.DataFile
	Row  uint32
}

// Open opens the file of a place.
func (x *Index) Open(ctx context.Context, at Place) (*anyfile.File, error) {
	return anyfile.Open(ctx, x.bucket, at.File)
}

// Find calls found with each row that is not deleted and has a wanted key.
// Since a key has one row, it reads no further file once it has met them all.
func Find[V any](ctx context.Context, x *Index, wanted map[keys.ID]V, found func(keys.ID, Place)) error {
	if len(wanted) == 0 {
		return nil
	}
	if err := x.readDeletes(ctx); err != nil {
		return err
	}
	// Small files go first: they hold the rows that changed last, and cost a request each however few those are.
	slices.SortStableFunc(x.data, func(a, b iceberg.DataFile) int { return cmp.Compare(a.Count(), b.Count()) })
	met, room := map[keys.ID]struct{}{}, x.cache.share
	for _, f := range x.data {
		deleted := x.deleted[f.FilePath()]
		if len(met) == len(wanted) || deleted != nil && int64(deleted.GetCardinality()) >= f.Count() {
			continue
		}
		visit := func(e entry) {
			if _, ok := wanted[e.key]; ok && (deleted == nil || !deleted.Contains(e.row)) {
				met[e.key] = struct{}{}
				found(e.key, Place{f, e.row})
			}
		}
		var err error
		if room -= cost(f); room < 0 {
			err = x.scan(ctx, f, visit)
		} else {
			err = search(ctx, x, f, wanted, visit)
		}
		if errors.Is(err, objstore.ErrNotFound) {
			x.Missing = append(x.Missing, f.FilePath())
		} else if err != nil {
			return err
		}
	}
	return nil
}

// search visits at least the rows of a cached file that have wanted keys.
func search[V any](ctx context.Context, x *Index, f iceberg.DataFile, wanted map[keys.ID]V, visit func(entry)) error {
	rows, err := x.sorted(ctx, f)
	if len(rows) <= 8*len(wanted) {
		for _, e := range rows {
			visit(e)
		}
		return err
	}
	for key := range wanted {
		at, _ := slices.BinarySearchFunc(rows, key, func(e entry, key keys.ID) int { return e.key.Compare(key) })
		for ; at < len(rows) && rows[at].key == key; at++ {
			visit(rows[at])
		}
	}
	return nil
}

func cost(f iceberg.DataFile) int64 { return entryBytes*f.Count() + fileBytes }

func (x *Index) sorted(ctx context.Context, f iceberg.DataFile) ([]entry, error) {
	if known, ok := x.cache.files.Get(f.FilePath()); ok {
		return known.rows, nil
	}
	rows := make([]entry, 0, max(0, f.Count()))
	if err := x.scan(ctx, f, func(e entry) { rows = append(rows, e) }); err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b entry) int { return a.key.Compare(b.key) })
	x.cache.files.Put(f.FilePath(), contents{rows: rows}, cost(f))
	return rows, nil
}

// scan passes over rows with no key, which only another engine can have added.
func (x *Index) scan(ctx context.Context, listed iceberg.DataFile, visit func(entry)) error {
	f, err := anyfile.Open(ctx, x.bucket, listed)
	if err != nil {
		return err
	}
	if f.Rows() > math.MaxUint32 {
		return fmt.Errorf("%s has over 2^32 rows, which is too many for upserts: split it", listed.FilePath())
	}
	column := f.Column(x.keyID)
	if column == nil {
		return nil
	}
	defer column.Close()
	hasher := keys.Hasher{Write: x.write}
	for row := range f.Rows() {
		values, err := column.Row(row)
		if err != nil {
			return err
		}
		if values[0].DefinitionLevel() == column.Definition() {
			visit(entry{hasher.Of(values[0].ByteArray()), uint32(row)})
		}
	}
	return nil
}

func (x *Index) readDeletes(ctx context.Context) error {
	for ; len(x.unread) > 0; x.unread = x.unread[1:] {
		f := x.unread[0]
		known, ok := x.cache.files.Get(f.FilePath())
		if !ok {
			var err error
			if known.deleted, err = deletes.Read(ctx, x.bucket, f); err != nil {
				return err
			}
			var size int64
			for _, rows := range known.deleted {
				size += fileBytes + int64(rows.GetSizeInBytes())
			}
			x.cache.files.Put(f.FilePath(), known, size)
		}
		x.deleted.Merge(known.deleted)
	}
	return nil
}
