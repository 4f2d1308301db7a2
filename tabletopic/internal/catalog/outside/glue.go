package outside

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/apache/iceberg-go/table"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// glue is AWS Glue. It holds only the name of each table's metadata file, which
// Tarn writes, and it refuses an update that names any version but its latest.
type glue struct {
	*client
	catalogID string
	bucket    objstore.Bucket
	parsed    *lru.Cache[string, version] // by name; valid while its url is current
}

func newGlue(c *client, catalogID string, bucket objstore.Bucket) *glue {
	parsed, _ := lru.New[string, version](limits.CachedTables) // fails only for a size below 1
	return &glue{client: c, catalogID: catalogID, bucket: bucket, parsed: parsed}
}

// The parameters by which engines know an Iceberg table in Glue.
const (
	typeParameter     = "table_type"
	locationParameter = "metadata_location"
	previousParameter = "previous_metadata_location"
)

// glueTable is what an update must repeat, or Glue forgets it.
type glueTable struct {
	Name              string
	Description       string `json:",omitempty"`
	Owner             string `json:",omitempty"`
	TableType         string
	Parameters        map[string]string
	StorageDescriptor glueStorage
}

var glueErrors = map[string]error{
	"EntityNotFoundException":         catalog.ErrNoTable,
	"AlreadyExistsException":          catalog.ErrExists,
	"ConcurrentModificationException": catalog.ErrConflict,
}

func (g *glue) do(ctx context.Context, action string, in object, out any) error {
	if g.catalogID != "" {
		in["CatalogId"] = g.catalogID
	}
	header := http.Header{"Content-Type": {"application/x-amz-json-1.1"}, "X-Amz-Target": {"AWSGlue." + action}}
	err := g.client.do(ctx, call{method: http.MethodPost, path: "/", header: header, in: in, out: out})
	if known := glueErrors[answerIn(err).kind]; known != nil {
		return fmt.Errorf("%w: %w", known, err)
	}
	return err
}

func (g *glue) try(ctx context.Context) error {
	err := g.do(ctx, "GetDatabase", object{"Name": "tarn"}, &struct{}{})
	if errors.Is(err, catalog.ErrNoTable) {
		return nil
	}
	return err
}

func (g *glue) vend(context.Context, string, string) (map[string]string, error) { return nil, nil }

func (g *glue) load(ctx context.Context, name string) (version, error) {
	v, _, _, err := g.get(ctx, name)
	return v, err
}

func (g *glue) get(ctx context.Context, name string) (v version, entry glueTable, versionID string, err error) {
	var reply struct {
		Table struct {
			glueTable
			VersionID string `json:"VersionId"`
		}
	}
	database, short, _ := strings.Cut(name, ".")
	if err := g.do(ctx, "GetTable", object{"DatabaseName": database, "Name": short}, &reply); err != nil {
		return v, entry, "", err
	}
	v, err = g.read(ctx, name, reply.Table.Parameters[locationParameter])
	return v, reply.Table.glueTable, reply.Table.VersionID, err
}

func (g *glue) read(ctx context.Context, name, url string) (version, error) {
	if v, ok := g.parsed.Get(name); ok && v.url == url {
		return v, nil
	}
	if _, err := layout.NameOf(g.bucket, url); err != nil {
		return version{}, fmt.Errorf("the table of that name in Glue is no Iceberg table in %s: drop it, or set a new tarn.table.name", g.bucket.URL())
	}
	data, err := layout.GetMetadata(ctx, g.bucket, url)
	if err != nil {
		return version{}, err
	}
	meta, err := table.ParseMetadataBytes(data)
	if err != nil {
		return version{}, fmt.Errorf("read %s: %w", url, err)
	}
	g.parsed.Add(name, version{url: url, meta: meta})
	return version{url: url, meta: meta}, nil
}

func (g *glue) create(ctx context.Context, def catalog.Definition, location string) (version, error) {
	meta, err := table.NewMetadata(def.Schema, &def.Spec, table.UnsortedSortOrder, location, def.Properties)
	if err != nil {
		return version{}, err
	}
	database, short, _ := strings.Cut(def.Name, ".")
	return g.publish(ctx, def.Name, catalog.VersionName(def.Dir, 0), meta, func(url string) error {
		request := object{"DatabaseName": database, "TableInput": glueTable{
			Name: short, TableType: "EXTERNAL_TABLE", StorageDescriptor: describe(meta),
			Parameters: map[string]string{typeParameter: "ICEBERG", locationParameter: url},
		}}
		if err := g.do(ctx, "CreateTable", request, nil); !errors.Is(err, catalog.ErrNoTable) {
			return err
		}
		if err := g.do(ctx, "CreateDatabase", object{"DatabaseInput": object{"Name": database}}, nil); err != nil && !errors.Is(err, catalog.ErrExists) {
			return fmt.Errorf("create database %s: %w", database, err)
		}
		return g.do(ctx, "CreateTable", request, nil)
	})
}

func (g *glue) commit(ctx context.Context, name string, change catalog.Change) (version, error) {
	v, entry, versionID, err := g.get(ctx, name)
	if err != nil {
		return version{}, err
	} else if versionID == "" {
		return version{}, fmt.Errorf("%s gives the table no version, without which one commit could undo another", g.address)
	}
	folder, err := layout.NameOf(g.bucket, strings.TrimRight(v.meta.Location(), "/"))
	if err != nil {
		return version{}, err
	}
	base := &catalog.Table{Name: name, MetadataURL: v.url, Bucket: g.bucket, Dir: layout.Dir(folder), Metadata: v.meta}
	meta, err := change.Apply(base)
	if err != nil {
		return version{}, err
	}
	number, _ := numberOf(base, base.MetadataURL) // an engine that names its files otherwise starts the count again
	database, _, _ := strings.Cut(name, ".")
	v, err = g.publish(ctx, name, catalog.VersionName(base.Dir, number+1), meta, func(url string) error {
		entry.Parameters[previousParameter], entry.Parameters[locationParameter] = base.MetadataURL, url
		entry.StorageDescriptor = describe(meta)
		// Glue would otherwise keep every version, up to a quota at which it takes no more.
		return g.do(ctx, "UpdateTable", object{"DatabaseName": database, "TableInput": entry, "VersionId": versionID, "SkipArchive": true}, nil)
	})
	if err != nil {
		return version{}, err
	}
	next := &catalog.Table{Name: name, MetadataURL: v.url, Bucket: g.bucket, Dir: base.Dir, Metadata: meta}
	catalog.TrimLog(ctx, base, next)
	if (number+1)%sweepEvery == 0 {
		sweep(ctx, next)
	}
	return v, nil
}

// publish writes a metadata file and has point name it in Glue. The file bears
// no object id, because no collector could tell that such a call will never arrive.
func (g *glue) publish(ctx context.Context, name, file string, meta table.Metadata, point func(url string) error) (version, error) {
	data, err := json.Marshal(meta)
	if err != nil {
		return version{}, err
	}
	if err := g.bucket.Put(ctx, file, data); err != nil {
		return version{}, err
	}
	v := version{url: layout.URL(g.bucket, file), meta: meta}
	if err := point(v.url); err != nil {
		if answerIn(err).status/100 == 4 {
			_ = g.bucket.Delete(ctx, file) // a sweep gets what this misses
		}
		return version{}, err
	}
	g.parsed.Add(name, v)
	return v, nil
}

func numberOf(t *catalog.Table, url string) (int64, bool) {
	name, _ := layout.NameOf(t.Bucket, url)
	return catalog.ParseVersionName(t.Dir, name)
}

// sweepEvery is how many commits lie between two searches for the files of failed ones.
const sweepEvery = 16

// sweep deletes the metadata files that are older than all in the table's log.
// Each was meant to follow a version that has been replaced, so Glue would refuse it.
func sweep(ctx context.Context, t *catalog.Table) {
	oldest, _ := numberOf(t, t.MetadataURL)
	for entry := range t.PreviousFiles() {
		number, _ := numberOf(t, entry.MetadataFile)
		oldest = min(oldest, number)
	}
	_ = t.Bucket.List(ctx, t.Dir.Prefix()+"metadata/", func(file objstore.Info) error { // the next sweep gets what this one misses
		if number, ok := catalog.ParseVersionName(t.Dir, file.Name); ok && number < oldest {
			return t.Bucket.Delete(ctx, file.Name)
		}
		return nil
	})
}

func (g *glue) drop(ctx context.Context, name string, _ bool) error {
	database, short, _ := strings.Cut(name, ".")
	return g.do(ctx, "DeleteTable", object{"DatabaseName": database, "Name": short}, nil)
}
