// Package outside keeps topics' tables in a catalog that is not Tarn's: one
// that speaks Iceberg's REST API, or AWS Glue.
//
// Such a catalog knows nothing of topics or writers, so this package adds what
// the built-in one gets from etcd:
//
//  1. A table is made once. etcd notes its UUID before it gets any round, and
//     if the catalog then loses it, no empty one takes its place. A collector
//     would take the files that consumers read for that one's orphans.
//  2. A commit is sent only by a writer that was unfenced after it wrote the
//     commit's files. So a collector that finds the writer fenced finds them all.
//  3. No call that changes something is repeated after an unknown outcome.
//
// A table that was made in the built-in catalog stays there.
package outside

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// service is one kind of catalog. Its errors are as those of catalog.Catalog.
type service interface {
	// try makes a call that needs a login, and changes nothing.
	try(ctx context.Context) error
	load(ctx context.Context, name string) (version, error)
	// create makes the namespace too. The table is at location unless the catalog refuses that.
	create(ctx context.Context, def catalog.Definition, location string) (version, error)
	commit(ctx context.Context, name string, change catalog.Change) (version, error)
	// drop may ask the catalog to delete the table's files.
	drop(ctx context.Context, name string, purge bool) error
	// vend returns the catalog's settings for reaching a table's files, which may be none.
	vend(ctx context.Context, name, location string) (map[string]string, error)
}

// version is a table as a service has it.
type version struct {
	url  string
	meta table.Metadata
}

// Source implements catalog.Source.
type Source struct {
	id      string
	service service
	storage *storage
	builtin *catalog.Builtin
	store   *metadata.Store
	log     *zap.Logger
}

// New returns the catalog that cfg describes. It makes no call, so that a
// catalog which is down keeps no broker from starting.
func New(cfg Config, builtin *catalog.Builtin, store *metadata.Store, bucket objstore.Bucket, log *zap.Logger) (*Source, error) {
	service, err := cfg.service(bucket)
	if err != nil {
		return nil, err
	}
	return &Source{id: cfg.String(), service: service, storage: newStorage(bucket, cfg.S3, service), builtin: builtin, store: store, log: log}, nil
}

// pointer returns nil if no table has been made under the name.
func (s *Source) pointer(ctx context.Context, name string) (*metadata.TablePointer, error) {
	pointer, err := s.store.TablePointer(ctx, name)
	if errors.Is(err, metadata.ErrNoTable) {
		return nil, nil
	}
	return pointer, err
}

func isBuiltin(pointer *metadata.TablePointer) bool { return pointer != nil && pointer.Catalog == "" }

// Load implements catalog.Source.
func (s *Source) Load(ctx context.Context, name string) (*catalog.Table, error) {
	pointer, err := s.pointer(ctx, name)
	if err != nil {
		return nil, err
	} else if isBuiltin(pointer) {
		return s.builtin.Load(ctx, name)
	}
	v, err := s.service.load(ctx, name)
	if pointer != nil && (errors.Is(err, catalog.ErrNoTable) || err == nil && v.meta.TableUUID().String() != pointer.UUID) {
		return nil, fmt.Errorf("%w: %s", catalog.ErrNoTable, s.lost(pointer))
	} else if err != nil {
		return nil, fmt.Errorf("load table %s: %w", name, err)
	}
	t, err := s.storage.locate(name, v)
	if err == nil && pointer == nil {
		err = s.note(ctx, t)
	}
	return t, err
}

func (s *Source) lost(pointer *metadata.TablePointer) string {
	if pointer.Catalog != s.id {
		return fmt.Sprintf("table %s was made in the catalog %s, and %s does not have it: mend --catalog, or set a new tarn.table.name", pointer.Name, pointer.Catalog, s.id)
	}
	return fmt.Sprintf("table %s was dropped or renamed in the catalog %s: bring it back under that name, or set a new tarn.table.name", pointer.Name, s.id)
}

// note has etcd remember a table that the topic which claims its name has made.
func (s *Source) note(ctx context.Context, t *catalog.Table) error {
	claim, err := s.store.TableClaim(ctx, t.Name)
	if errors.Is(err, metadata.ErrNoTable) || err == nil && claim.Topic.String() != t.Properties()[catalog.TopicProperty] {
		return nil // a stranger's, as the caller will see
	} else if err != nil {
		return err
	}
	pointer := &metadata.TablePointer{Name: t.Name, Topic: claim.Topic, Catalog: s.id, UUID: t.TableUUID().String()}
	if !t.Elsewhere {
		pointer.Folder = string(t.Dir)
	}
	switch err := s.store.PutTablePointer(ctx, pointer); {
	case errors.Is(err, metadata.ErrNoTopic):
		return nil // it can get no round
	case !errors.Is(err, metadata.ErrConflict):
		return err
	}
	if noted, err := s.store.TablePointer(ctx, t.Name); err != nil || noted.UUID == pointer.UUID {
		return err
	}
	return fmt.Errorf("table %s was made in two catalogs at once: give every worker the same --catalog", t.Name)
}

// As implements catalog.Source.
func (s *Source) As(w *metadata.Writer) catalog.Catalog { return &fenced{Source: s, writer: w} }

type fenced struct {
	*Source
	writer *metadata.Writer
}

func (f *fenced) Create(ctx context.Context, def catalog.Definition) (*catalog.Table, error) {
	topic, err := ids.ParseTopic(def.Properties[catalog.TopicProperty])
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", def.Name, err)
	}
	if pointer, err := f.pointer(ctx, def.Name); err != nil {
		return nil, err
	} else if pointer != nil {
		if _, err := f.Load(ctx, def.Name); errors.Is(err, catalog.ErrNoTable) {
			return nil, errors.New(f.lost(pointer))
		}
		return nil, catalog.ErrExists
	}
	if err := f.store.Sync(ctx); err != nil {
		return nil, err
	} else if f.store.TopicByID(topic) == nil {
		return nil, metadata.ErrNoTopic
	}

	// The catalog writes the metadata files, so only it can tell when they may go.
	def.Properties = with(def.Properties, table.MetadataDeleteAfterCommitEnabledKey, "true")
	v, err := f.service.create(ctx, def, layout.URL(f.storage.own, string(def.Dir)))
	if err != nil {
		return nil, fmt.Errorf("create table %s: %w", def.Name, err)
	}
	t, err := f.storage.locate(def.Name, v)
	if err != nil {
		return nil, err
	}
	return t, f.note(ctx, t)
}

func (f *fenced) Commit(ctx context.Context, name string, change catalog.Change) (*catalog.Table, error) {
	if pointer, err := f.pointer(ctx, name); err != nil {
		return nil, err
	} else if isBuiltin(pointer) {
		return f.builtin.As(f.writer).Commit(ctx, name, change)
	}
	// The catalog outlives etcd, so it must never have a round that a restore would forget.
	if err := f.store.Preserve(ctx); err != nil {
		return nil, err
	}
	if err := f.writer.Confirm(ctx); err != nil {
		return nil, err
	}
	v, err := f.service.commit(ctx, name, change)
	if err != nil {
		return nil, fmt.Errorf("commit to table %s: %w", name, err)
	}
	return f.storage.locate(name, v)
}

// with returns a copy of the properties that has one more.
func with(properties map[string]string, key, value string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, properties)
	all[key] = value
	return all
}
