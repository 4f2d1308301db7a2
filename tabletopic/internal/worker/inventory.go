package worker

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/columns"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// inventory is what a table holds that merging may improve.
type inventory struct {
	table  *catalog.Table
	places map[string]*place
	// deletes are all the table's delete files.
	deletes []*deleteFile
	// listed holds the data files that deletes refer to, and that the table still has. One that is merged turns false.
	listed map[string]bool
}

// place is one table partition.
type place struct {
	specID, schemaID int
	values           map[int]any
	files            []*candidate
	deletes          []*deleteFile
	// written is the sequence number of its newest file that no merge made.
	written int64
}

// candidate is a data file that Tarn wrote, and that is small or has deleted rows.
type candidate struct {
	url, name            string
	size, rows, sequence int64
	generation           int
	// deleted may count a row twice.
	deleted int64
	// newest is its latest timestamp, in Unix milliseconds.
	newest int64
}

type deleteFile struct {
	snapshot.Entry
	// rows counts its deletes by data file. It is nil if Tarn cannot apply them.
	rows map[string]int64
}

// takeStock reads a table's manifests. known has the rows of delete files from
// earlier calls, and is brought up to date.
func (m *merger) takeStock(ctx context.Context, t *catalog.Table, known map[string]map[string]int64) (*inventory, error) {
	inv := &inventory{table: t, places: map[string]*place{}, listed: map[string]bool{}}
	entries, err := snapshot.Deletes(ctx, t.Bucket, t.CurrentSnapshot())
	if err != nil {
		return nil, err
	}
	// A merged file is newer than every delete file, so one that Tarn cannot
	// apply would cease to count. Data that is no newer than it stays as it is.
	barrier, deleted, live := int64(-1), map[string]int64{}, map[string]bool{}
	for _, e := range entries {
		d := &deleteFile{Entry: e}
		if inv.deletes = append(inv.deletes, d); !foldable(e) {
			barrier = max(barrier, e.Sequence)
			continue
		}
		if d.rows = known[e.FilePath()]; d.rows == nil {
			if d.rows, err = countDeletes(ctx, t, e); err != nil {
				return nil, err
			}
		}
		known[e.FilePath()], live[e.FilePath()] = d.rows, true
		for url, n := range d.rows {
			deleted[url] += n
		}
		p := inv.place(e.File)
		p.deletes, p.written = append(p.deletes, d), max(p.written, e.Sequence)
	}
	maps.DeleteFunc(known, func(url string, _ map[string]int64) bool { return !live[url] })

	newest := newestOf(t)
	return inv, snapshot.Each(ctx, t.Bucket, t.CurrentSnapshot(), func(e snapshot.Entry) {
		if e.ContentType() != iceberg.EntryContentData {
			return
		}
		c := candidate{url: e.FilePath(), size: e.FileSizeBytes(), rows: e.Count(), sequence: e.Sequence, deleted: deleted[e.FilePath()]}
		if c.deleted > 0 {
			inv.listed[c.url] = true
		}
		name, ours := snapshot.NameIn(t, c.url)
		c.name, c.generation = name, t.Dir.Generation(name)
		finished := !m.policy().small(&c) || c.generation >= limits.MergeGenerations
		if !ours || e.Sequence <= barrier || finished && c.deleted == 0 || m.now().Before(m.shunned[c.url]) {
			return
		}
		c.newest = newest(e)
		p := inv.place(e.File)
		if p.files = append(p.files, &c); c.generation == 0 {
			p.written = max(p.written, e.Sequence)
		}
	})
}

func foldable(e snapshot.Entry) bool {
	return e.ContentType() == iceberg.EntryContentPosDeletes && e.FileFormat() == iceberg.ParquetFile
}

func countDeletes(ctx context.Context, t *catalog.Table, e snapshot.Entry) (map[string]int64, error) {
	set, err := deletes.Read(ctx, t.Bucket, e.DataFile)
	rows := make(map[string]int64, len(set))
	for url, positions := range set {
		rows[url] = int64(positions.GetCardinality())
	}
	return rows, err
}

func (inv *inventory) place(f snapshot.File) *place {
	key := f.Place()
	if inv.places[key] == nil {
		inv.places[key] = &place{specID: int(f.SpecID()), schemaID: f.SchemaID, values: f.Values()}
	}
	return inv.places[key]
}

// spareStream leaves out the files that have deleted rows and that consumers
// need. A merge could not serve them, so it would only store the rest twice.
func (m *merger) spareStream(ctx context.Context, inv *inventory) error {
	var needs *streamNeeds
	for _, p := range inv.places {
		if needs == nil && slices.ContainsFunc(p.files, func(c *candidate) bool { return c.deleted > 0 }) {
			var err error
			if needs, err = m.streamNeeds(ctx); err != nil {
				return err
			}
		}
		p.files = slices.DeleteFunc(p.files, func(c *candidate) bool { return c.deleted > 0 && needs.has(inv.table.Dir, c.name) })
	}
	return nil
}

// undated stands for the time of a file whose records have none, or whose writer kept no bounds.
const undated = math.MaxInt64

// newestOf returns a function that tells a data file's latest timestamp, in Unix milliseconds.
func newestOf(t *catalog.Table) func(snapshot.Entry) int64 {
	column, _ := t.CurrentSchema().FindFieldByName(columns.TimestampName)
	return func(e snapshot.Entry) int64 {
		if bound := e.UpperBoundValues()[column.ID]; len(bound) == 8 {
			if micros := int64(binary.LittleEndian.Uint64(bound)); micros >= 0 {
				return time.UnixMicro(micros).UnixMilli()
			}
		}
		return undated
	}
}
