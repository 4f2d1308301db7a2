package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/table"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// Builtin is Tarn's own catalog. A table's metadata is a file in the bucket,
// and etcd points at the current one.
type Builtin struct {
	store  *metadata.Store
	bucket objstore.Bucket
	parsed *lru.Cache[string, *Table] // by name; valid while its MetadataURL is current
}

// NewBuiltin returns the catalog of a cluster.
func NewBuiltin(store *metadata.Store, bucket objstore.Bucket) *Builtin {
	parsed, _ := lru.New[string, *Table](limits.CachedTables) // fails only for a size below 1
	return &Builtin{store: store, bucket: bucket, parsed: parsed}
}

// Names lists the tables, in order.
func (c *Builtin) Names(ctx context.Context) ([]string, error) { return c.store.TableNames(ctx) }

// Load implements Catalog.
func (c *Builtin) Load(ctx context.Context, name string) (*Table, error) {
	t, _, err := c.load(ctx, name)
	return t, err
}

func (c *Builtin) load(ctx context.Context, name string) (*Table, *metadata.TablePointer, error) {
	pointer, err := c.store.TablePointer(ctx, name)
	if err != nil {
		return nil, nil, fmt.Errorf("load table %q: %w", name, err)
	}
	url := layout.URL(c.bucket, pointer.Metadata)
	if t, ok := c.parsed.Get(name); ok && t.MetadataURL == url {
		return t, pointer, nil
	}
	data, err := layout.GetMetadata(ctx, c.bucket, url)
	if err != nil {
		return nil, nil, fmt.Errorf("load table %s: %w", name, err)
	}
	meta, err := table.ParseMetadataBytes(data)
	if err != nil {
		return nil, nil, fmt.Errorf("load table %s from %s: %w", name, url, err)
	}
	t := &Table{Name: name, MetadataURL: url, Bucket: c.bucket, Dir: layout.TableDir(name, pointer.Topic), Metadata: meta}
	c.parsed.Add(name, t)
	return t, pointer, nil
}

// Drop takes a table out of the catalog, which frees its name. With purge, it
// also deletes the files that Tarn made for it.
func (c *Builtin) Drop(ctx context.Context, name string, purge bool) error {
	topic, err := c.store.DropTable(ctx, name)
	switch {
	case errors.Is(err, metadata.ErrTableInUse):
		return fmt.Errorf("cannot drop %s: %w, whose consumers may need its files; delete the topic first", name, err)
	case err != nil:
		return fmt.Errorf("drop table %q: %w", name, err)
	case !purge:
		return nil
	}
	dir := layout.TableDir(name, topic)
	return c.bucket.List(ctx, dir.Prefix(), func(file objstore.Info) error {
		if _, ours := dir.Parse(file.Name); ours {
			return c.bucket.Delete(ctx, file.Name)
		}
		return nil
	})
}

// As returns the catalog for a writer to change. Once that is fenced, every change fails.
func (c *Builtin) As(w *metadata.Writer) Catalog { return &fenced{Builtin: c, writer: w} }

type fenced struct {
	*Builtin
	writer *metadata.Writer
}

// LoadSettled is never in doubt: etcd itself refuses the commit of a settled object.
func (c *fenced) LoadSettled(ctx context.Context, name string) (*Table, error) {
	return c.Load(ctx, name)
}

func (c *fenced) Create(ctx context.Context, def Definition) (*Table, error) {
	topic, err := ids.ParseTopic(def.Properties[TopicProperty])
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", def.Name, err)
	}
	location := layout.URL(c.bucket, string(def.Dir))
	meta, err := table.NewMetadata(def.Schema, &def.Spec, table.UnsortedSortOrder, location, def.Properties)
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", def.Name, err)
	}
	id := c.writer.NewObject()
	defer c.writer.Settle(id)
	return c.publish(ctx, &metadata.TablePointer{Name: def.Name, Topic: topic}, id, meta, ErrExists)
}

func (c *fenced) Commit(ctx context.Context, name string, change Change) (*Table, error) {
	base, pointer, err := c.load(ctx, name)
	if err != nil {
		return nil, err
	}
	for _, requirement := range change.Requirements {
		if err := requirement.Validate(base.Metadata); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	meta, err := table.UpdateTableMetadata(base.Metadata, change.Updates, base.MetadataURL)
	if err != nil {
		return nil, fmt.Errorf("update table %s: %w", name, err)
	}
	return c.publish(ctx, pointer, change.Object, meta, ErrConflict)
}

// publish writes a metadata file and moves the pointer to it, or returns lost
// if someone else has moved the pointer since it was read.
func (c *fenced) publish(ctx context.Context, pointer *metadata.TablePointer, id ids.Object, meta table.Metadata, lost error) (*Table, error) {
	data, err := json.Marshal(meta)
	if err != nil {
		return nil, fmt.Errorf("encode table %s: %w", pointer.Name, err)
	}
	url, err := layout.TableDir(pointer.Name, pointer.Topic).PutMetadata(ctx, c.bucket, layout.Metadata, id, data)
	if err != nil {
		return nil, err
	}
	if pointer.Metadata, err = layout.NameOf(c.bucket, url); err != nil {
		return nil, err
	}
	if err := c.writer.MoveTablePointer(ctx, pointer, id); errors.Is(err, metadata.ErrConflict) {
		return nil, lost
	} else if err != nil {
		return nil, err
	}
	t := &Table{Name: pointer.Name, MetadataURL: url, Bucket: c.bucket, Dir: layout.TableDir(pointer.Name, pointer.Topic), Metadata: meta}
	c.parsed.Add(t.Name, t)
	return t, nil
}
