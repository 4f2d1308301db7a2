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

// Load implements Source.
func (c *Builtin) Load(ctx context.Context, name string) (*Table, error) {
	t, _, err := c.load(ctx, name)
	return t, err
}

func (c *Builtin) pointer(ctx context.Context, name string) (*metadata.TablePointer, error) {
	pointer, err := c.store.TablePointer(ctx, name)
	if err == nil && pointer.Catalog != "" {
		err = fmt.Errorf("%w: it is in an outside catalog", ErrNoTable)
	}
	if err != nil {
		return nil, fmt.Errorf("load table %q: %w", name, err)
	}
	return pointer, nil
}

func (c *Builtin) load(ctx context.Context, name string) (*Table, *metadata.TablePointer, error) {
	pointer, err := c.pointer(ctx, name)
	if err != nil {
		return nil, nil, err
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
	return c.remember(pointer, meta), pointer, nil
}

// remember returns the version that the pointer names. It keeps those of
// topics, whose size Tarn controls and whose workers ask again and again.
func (c *Builtin) remember(pointer *metadata.TablePointer, meta table.Metadata) *Table {
	dir := dirOf(pointer)
	t := &Table{Name: pointer.Name, MetadataURL: layout.URL(c.bucket, pointer.Metadata), Bucket: confined{c.bucket, dir}, Dir: dir, Metadata: meta}
	if pointer.HasTopic() {
		c.parsed.Add(t.Name, t)
	}
	return t
}

func dirOf(pointer *metadata.TablePointer) layout.Dir {
	if pointer.HasTopic() {
		return layout.TableDir(pointer.Name, pointer.Topic)
	}
	return layout.Dir(pointer.Folder)
}

// Drop implements Source.
func (c *Builtin) Drop(ctx context.Context, name string, topic ids.Topic) error {
	claim, err := c.store.TableClaim(ctx, name)
	switch {
	case err == nil && claim.Topic == topic:
		if pointer, err := c.store.TablePointer(ctx, name); err == nil && pointer.Catalog != "" {
			return errOutside(pointer)
		} else if err != nil && !errors.Is(err, ErrNoTable) {
			return err
		}
		if err := c.store.DropTable(ctx, claim); err != nil {
			return err
		}
	case err != nil && !errors.Is(err, ErrNoTable):
		return err
	}
	return Purge(ctx, c.bucket, layout.TableDir(name, topic))
}

func errOutside(pointer *metadata.TablePointer) error {
	return fmt.Errorf("table %s was made in the catalog %s: give that as --catalog, or set a new tarn.table.name", pointer.Name, pointer.Catalog)
}

// As implements Source.
func (c *Builtin) As(w *metadata.Writer) Catalog { return &fenced{Builtin: c, writer: w} }

type fenced struct {
	*Builtin
	writer *metadata.Writer
}

func (c *fenced) Create(ctx context.Context, def Definition) (*Table, error) {
	topic, err := ids.ParseTopic(def.Properties[TopicProperty])
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", def.Name, err)
	}
	if pointer, err := c.store.TablePointer(ctx, def.Name); err == nil && pointer.Catalog != "" {
		return nil, errOutside(pointer)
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
	meta, err := change.Apply(base)
	if err != nil {
		return nil, fmt.Errorf("update table %s: %w", name, err)
	}
	t, err := c.publish(ctx, pointer, change.Object, meta, ErrConflict)
	if err == nil {
		TrimLog(ctx, base, t)
	}
	return t, err
}

// publish writes a metadata file and moves the pointer to it, or returns lost
// if someone else has moved the pointer since it was read.
func (c *fenced) publish(ctx context.Context, pointer *metadata.TablePointer, id ids.Object, meta table.Metadata, lost error) (*Table, error) {
	data, err := json.Marshal(meta)
	if err != nil {
		return nil, fmt.Errorf("encode table %s: %w", pointer.Name, err)
	}
	url, err := dirOf(pointer).PutMetadata(ctx, c.bucket, layout.Metadata, id, data)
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
	return c.remember(pointer, meta), nil
}
