package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/internal/access"
)

type identifier struct {
	Name      string   `json:"name"`
	Namespace []string `json:"namespace"`
}

// check returns nil if the caller may do op to a table, whether or not that exists.
func (a *api) check(ctx context.Context, op access.Operation, name string) error {
	claim, err := a.store.TableClaim(ctx, name)
	if err != nil && !errors.Is(err, ErrNoTable) {
		return err
	}
	// A commit can delete rows, which the right to produce them must not bring with it.
	if op == access.Write && claim.TopicName != "" {
		op = access.Alter
	}
	return access.From(ctx).Check(op, governs(claim))
}

// pathTable returns the name in the request's path, if the caller may do op to that table.
func (a *api) pathTable(r *http.Request, op access.Operation) (string, error) {
	name, err := tableName(ErrNoTable, r.PathValue("namespace"), r.PathValue("table"))
	if err != nil {
		return "", err
	}
	return name, a.check(r.Context(), op, name)
}

// newName returns the name for a new table, if the caller may create it.
func newName(ctx context.Context, namespace, table string) (string, error) {
	name, err := tableName(errInvalid, namespace, table)
	if err != nil {
		return "", err
	}
	return name, access.From(ctx).Check(access.Create, access.Topic(name))
}

func loaded(t *Table, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	// A table's config would override the client's own, so it stays empty.
	return object{"metadata-location": t.MetadataURL, "metadata": t.Metadata, "config": object{}}, nil
}

func (a *api) loadTable(r *http.Request) (any, error) {
	// Metadata leads to the files, and holds values from the rows as partition bounds.
	name, err := a.pathTable(r, access.Read)
	if err != nil {
		return nil, err
	}
	return loaded(a.Load(r.Context(), name))
}

func (a *api) tableExists(r *http.Request) (any, error) {
	name, err := a.pathTable(r, access.Describe)
	if err == nil {
		_, err = a.pointer(r.Context(), name)
	}
	return nil, err
}

func (a *api) dropTable(r *http.Request) (any, error) {
	name, err := a.pathTable(r, access.Delete)
	if err != nil {
		return nil, err
	}
	// Python's client spells it True.
	return nil, a.dropFor(r.Context(), name, strings.EqualFold(r.URL.Query().Get("purgeRequested"), "true"))
}

func (a *api) createTable(r *http.Request) (any, error) {
	var request struct {
		Name       string                       `json:"name"`
		Location   string                       `json:"location"`
		Schema     *iceberg.Schema              `json:"schema"`
		Spec       iceberg.UnboundPartitionSpec `json:"partition-spec"`
		Order      *table.UnboundSortOrder      `json:"write-order"`
		Stage      bool                         `json:"stage-create"`
		Properties iceberg.Properties           `json:"properties"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	ctx := r.Context()
	name, err := newName(ctx, r.PathValue("namespace"), request.Name)
	if err != nil {
		return nil, err
	} else if request.Schema == nil {
		return nil, fmt.Errorf("%w: a table needs a schema", errInvalid)
	}
	order := table.UnsortedSortOrder
	if request.Order != nil {
		order = request.Order.SortOrder
	}
	location := cmp.Or(strings.TrimRight(request.Location, "/"), a.defaultLocation(name))
	meta, err := table.NewMetadata(request.Schema, &request.Spec.PartitionSpec, order, location, request.Properties)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errInvalid, err)
	}
	if request.Stage {
		// Nothing is kept: the commit that makes the table describes it again.
		_, err := a.admit(ctx, name, meta)
		return object{"metadata": meta, "config": object{}}, err
	}
	t, err := a.createFor(ctx, name, meta)
	audit(r, err, access.Topic(name), "create table")
	return loaded(t, err)
}

func (a *api) commitTable(r *http.Request) (any, error) {
	var request struct {
		Requirements table.Requirements `json:"requirements"`
		Updates      table.Updates      `json:"updates"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	ctx := r.Context()
	if slices.ContainsFunc(request.Requirements, func(r table.Requirement) bool { return r.GetType() == "assert-create" }) {
		name, err := newName(ctx, r.PathValue("namespace"), r.PathValue("table"))
		if err != nil {
			return nil, err
		}
		return loaded(a.createStaged(ctx, name, request.Updates))
	}
	name, err := a.pathTable(r, access.Write)
	if err == nil {
		err = a.check(ctx, access.Read, name) // the reply is the table's metadata
	}
	if err != nil {
		return nil, err
	}
	return loaded(a.commitFor(ctx, name, Change{Requirements: request.Requirements, Updates: request.Updates}))
}

func (a *api) registerTable(r *http.Request) (any, error) {
	var request struct {
		Name      string `json:"name"`
		Location  string `json:"metadata-location"`
		Overwrite bool   `json:"overwrite"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	ctx := r.Context()
	name, err := newName(ctx, r.PathValue("namespace"), request.Name)
	if err != nil {
		return nil, err
	}
	// The file may be that of any table which the namespace once had.
	namespace, _, _ := strings.Cut(name, ".")
	if err := access.From(ctx).Check(access.Read, governsNamespace(namespace)); err != nil {
		return nil, err
	}
	t, err := a.register(ctx, name, request.Location)
	audit(r, err, access.Topic(name), "register table")
	if request.Overwrite && errors.Is(err, ErrExists) {
		err = fmt.Errorf("%w; the catalog overwrites no table, so drop it first", err)
	}
	return loaded(t, err)
}

func (a *api) renameTable(r *http.Request) (any, error) {
	var request struct {
		Source      identifier `json:"source"`
		Destination identifier `json:"destination"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	ctx := r.Context()
	from, err := tableName(ErrNoTable, strings.Join(request.Source.Namespace, "."), request.Source.Name)
	if err != nil {
		return nil, err
	}
	// Under its new name, the table is read by whoever has rights to that.
	for _, op := range []access.Operation{access.Delete, access.Read} {
		if err := a.check(ctx, op, from); err != nil {
			return nil, err
		}
	}
	to, err := newName(ctx, strings.Join(request.Destination.Namespace, "."), request.Destination.Name)
	if err != nil {
		return nil, err
	}
	err = a.rename(ctx, from, to)
	audit(r, err, access.Topic(from), "rename table to "+to)
	return nil, err
}
