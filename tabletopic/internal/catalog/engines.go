package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// commitAttempts bounds how often a commit is applied afresh because another overtook it.
const commitAttempts = 8

// commitFor applies an engine's change.
func (c *Builtin) commitFor(ctx context.Context, name string, change Change) (*Table, error) {
	for range commitAttempts {
		base, pointer, err := c.load(ctx, name)
		if err != nil {
			return nil, err
		}
		next, err := change.Apply(base)
		if err != nil {
			return nil, err
		} else if len(change.Updates) == 0 {
			return base, nil
		}
		if err := checkChange(base, next, pointer.HasTopic()); err != nil {
			return nil, err
		}
		t, err := c.publishFor(ctx, pointer, next)
		if errors.Is(err, metadata.ErrConflict) {
			continue // its requirements may hold all the same
		}
		if err == nil && (pointer.HasTopic() || next.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false)) {
			TrimLog(ctx, base, t)
		}
		return t, err
	}
	return nil, ErrConflict
}

// publishFor writes a metadata file and moves the pointer to it, or returns metadata.ErrConflict.
func (c *Builtin) publishFor(ctx context.Context, pointer *metadata.TablePointer, meta table.Metadata) (*Table, error) {
	data, err := json.Marshal(meta)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	} else if len(data) > limits.CatalogMetadata {
		return nil, fmt.Errorf("%w: the table's metadata would pass the limit of %d bytes; expire some snapshots", errInvalid, limits.CatalogMetadata)
	}
	// What cannot be read back would leave the table beyond any further commit.
	if meta, err = table.ParseMetadataBytes(data); err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	}
	pointer.Metadata = VersionName(dirOf(pointer), meta.LastSequenceNumber())
	if err := c.bucket.Put(ctx, pointer.Metadata, data); err != nil {
		return nil, err
	}
	if err := c.store.PutTablePointer(ctx, pointer); err != nil {
		if errors.Is(err, metadata.ErrConflict) {
			_ = c.bucket.Delete(ctx, pointer.Metadata) // a failure leaves one small file
		}
		return nil, err
	}
	return c.remember(pointer, meta), nil
}

// defaultLocation returns a folder that no other table of an engine has had.
func (c *Builtin) defaultLocation(name string) string {
	const longest = 200 // leaves room in the 255 bytes that file systems allow a name
	namespace, table, _ := strings.Cut(name, ".")
	return layout.URL(c.bucket, warehouse+namespace+"/"+table[:min(len(table), longest)]+"-"+uuid.NewString())
}

// admit returns the pointer that a new table of an engine would have.
func (c *Builtin) admit(ctx context.Context, name string, meta table.Metadata) (*metadata.TablePointer, error) {
	namespace, _, _ := strings.Cut(name, ".")
	if _, err := c.namespace(ctx, namespace); err != nil {
		return nil, err
	}
	if err := c.checkFree(ctx, name); err != nil {
		return nil, err
	}
	folder, err := folderOf(c.bucket, namespace, meta.Location())
	if err != nil {
		return nil, err
	}
	others, err := c.store.TablePointers(ctx, "")
	switch {
	case err != nil:
		return nil, err
	case len(others) >= limits.CatalogTables:
		return nil, fmt.Errorf("%w: the catalog is at its limit of %d tables", errInvalid, limits.CatalogTables)
	case slices.ContainsFunc(others, func(p *metadata.TablePointer) bool { return strings.EqualFold(p.Folder, folder) }):
		return nil, fmt.Errorf("%w: another table is at %s", errInvalid, meta.Location())
	}
	return &metadata.TablePointer{Name: name, Folder: folder}, checkPaths(c.bucket, layout.Dir(folder), nil, meta)
}

func (c *Builtin) checkFree(ctx context.Context, name string) error {
	switch _, err := c.store.TableClaim(ctx, name); {
	case err == nil:
		return fmt.Errorf("%w, or a topic has reserved its name: %s", ErrExists, name)
	case errors.Is(err, ErrNoTable):
		return nil
	default:
		return err
	}
}

// createFor makes an engine's own table.
func (c *Builtin) createFor(ctx context.Context, name string, meta table.Metadata) (*Table, error) {
	pointer, err := c.admit(ctx, name, meta)
	if err != nil {
		return nil, err
	}
	t, err := c.publishFor(ctx, pointer, meta)
	if errors.Is(err, metadata.ErrConflict) {
		err = fmt.Errorf("%w: %s", ErrExists, name)
	}
	return t, err
}

// createStaged makes the table that a commit describes from nothing.
func (c *Builtin) createStaged(ctx context.Context, name string, updates []table.Update) (*Table, error) {
	meta, err := buildMetadata(updates)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	}
	t, err := c.createFor(ctx, name, meta)
	if errors.Is(err, ErrExists) {
		err = fmt.Errorf("%w: %v", ErrConflict, err) // a commit has no other way to say so
	}
	return t, err
}

func buildMetadata(updates []table.Update) (table.Metadata, error) {
	version := table.DefaultFormatVersion
	if i := slices.IndexFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateUpgradeFormatVersion }); i >= 0 {
		version = fieldsOf(updates[i]).FormatVersion
	}
	builder, err := table.NewMetadataBuilder(version)
	if err != nil {
		return nil, err
	}
	for _, update := range append([]table.Update{table.NewAssignUUIDUpdate(uuid.New())}, updates...) {
		if err := update.Apply(builder); err != nil {
			return nil, err
		}
	}
	return builder.Build()
}

// register makes a table of a metadata file in the namespace's part of the warehouse.
func (c *Builtin) register(ctx context.Context, name, url string) (*Table, error) {
	namespace, _, _ := strings.Cut(name, ".")
	file, ok := inside(c.bucket, layout.Dir(warehouse+namespace), url)
	if !ok || !strings.HasSuffix(file, ".metadata.json") {
		return nil, fmt.Errorf("%w: a table of this namespace can be registered only from a .metadata.json file under %s/", errInvalid, layout.URL(c.bucket, warehouse+namespace))
	}
	meta, err := c.readMetadata(ctx, file)
	if err != nil {
		return nil, err
	}
	pointer, err := c.admit(ctx, name, meta)
	if err != nil {
		return nil, err
	}
	if pointer.Metadata = file; !strings.HasPrefix(file, pointer.Folder+"/") {
		return nil, fmt.Errorf("%w: %s is not in its table's location", errInvalid, url)
	}
	if err := c.store.PutTablePointer(ctx, pointer); errors.Is(err, metadata.ErrConflict) {
		return nil, fmt.Errorf("%w: %s", ErrExists, name)
	} else if err != nil {
		return nil, err
	}
	return c.remember(pointer, meta), nil
}

// readMetadata reads a file that a client has named, and that may be anything.
func (c *Builtin) readMetadata(ctx context.Context, file string) (table.Metadata, error) {
	size := int64(-1)
	err := c.bucket.List(ctx, file, func(info objstore.Info) error {
		if info.Name == file {
			size = info.Size
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case size < 0:
		return nil, fmt.Errorf("%w: the bucket has no %s", errInvalid, file)
	case size > limits.CatalogMetadata:
		return nil, fmt.Errorf("%w: %s passes the limit of %d bytes for a table's metadata", errInvalid, file, limits.CatalogMetadata)
	}
	data, err := c.bucket.Get(ctx, file, 0, size)
	if err != nil {
		return nil, err
	}
	meta, err := table.ParseMetadataBytes(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %s is not a table's metadata: %w", errInvalid, file, err)
	}
	return meta, nil
}

// rename gives an engine's own table another name. Its files stay where they are.
func (c *Builtin) rename(ctx context.Context, from, to string) error {
	namespace, _, _ := strings.Cut(to, ".")
	for range commitAttempts {
		pointer, err := c.pointer(ctx, from)
		if err != nil {
			return err
		} else if pointer.HasTopic() {
			return fmt.Errorf("%w: %s is a topic's table, which tarn.table.name names", errForbidden, from)
		}
		if _, err := c.namespace(ctx, namespace); err != nil {
			return err
		}
		if err := c.checkFree(ctx, to); err != nil {
			return err
		}
		if err := c.store.RenameTable(ctx, pointer, to); !errors.Is(err, metadata.ErrConflict) {
			return err
		}
	}
	return ErrConflict
}

// dropFor drops a table that no topic needs, and frees its name, also if that
// was claimed for a table that was never made.
func (c *Builtin) dropFor(ctx context.Context, name string, purge bool) error {
	claim, err := c.store.TableClaim(ctx, name)
	if err != nil {
		return fmt.Errorf("drop table %q: %w", name, err)
	}
	pointer, err := c.store.TablePointer(ctx, name)
	switch {
	case errors.Is(err, ErrNoTable):
		purge = false
	case err != nil:
		return err
	case pointer.Catalog != "":
		return fmt.Errorf("drop table %q: %w: it is in an outside catalog", name, ErrNoTable)
	}
	switch err := c.store.DropTable(ctx, claim); {
	case errors.Is(err, metadata.ErrTableInUse):
		return fmt.Errorf("%w: cannot drop %s: %w, whose consumers may need its files; delete the topic first", errForbidden, name, err)
	case err != nil || !purge:
		return err
	case pointer.HasTopic():
		return Purge(ctx, c.bucket, dirOf(pointer))
	}
	return c.bucket.List(ctx, dirOf(pointer).Prefix(), func(file objstore.Info) error { return c.bucket.Delete(ctx, file.Name) })
}
