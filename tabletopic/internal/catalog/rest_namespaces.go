package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// defaultNamespace always exists. Any other does once an engine has made it, or while it has a table.
const defaultNamespace = "tarn"

// tables lists the built-in catalog's tables whose names start with prefix.
func (c *Builtin) tables(ctx context.Context, prefix string) ([]*metadata.TablePointer, error) {
	pointers, err := c.store.TablePointers(ctx, prefix)
	return slices.DeleteFunc(pointers, func(p *metadata.TablePointer) bool { return p.Catalog != "" }), err
}

// namespace returns errNoNamespace, and an empty one to store, if it does not exist.
func (c *Builtin) namespace(ctx context.Context, name string) (*metadata.Namespace, error) {
	n, err := c.store.Namespace(ctx, name)
	if err != nil || n.Stored() || name == defaultNamespace {
		return n, err
	}
	tables, err := c.tables(ctx, name+".")
	if err == nil && len(tables) == 0 {
		err = fmt.Errorf("%w: %q", errNoNamespace, name)
	}
	return n, err
}

func (c *Builtin) putNamespace(ctx context.Context, n *metadata.Namespace) error {
	size := 0
	for key, value := range n.Properties {
		size += len(key) + len(value)
	}
	if size > limits.NamespaceProperties {
		return fmt.Errorf("%w: a namespace's properties would pass the limit of %d bytes", errInvalid, limits.NamespaceProperties)
	}
	if !n.Stored() {
		if names, err := c.store.NamespaceNames(ctx); err != nil {
			return err
		} else if len(names) >= limits.CatalogNamespaces {
			return fmt.Errorf("%w: the catalog is at its limit of %d namespaces", errInvalid, limits.CatalogNamespaces)
		}
	}
	return c.store.PutNamespace(ctx, n)
}

// visible lists the tables whose names start with prefix, and that the caller may know of.
func (a *api) visible(ctx context.Context, prefix string) (names []string, err error) {
	tables, err := a.tables(ctx, prefix)
	if err != nil {
		return nil, err
	}
	claims, err := a.store.TableClaims(ctx, prefix)
	if err != nil {
		return nil, err
	}
	allowed := map[string]bool{}
	for _, claim := range claims {
		allowed[claim.Table] = access.From(ctx).May(access.Describe, governs(claim))
	}
	for _, t := range tables {
		if allowed[t.Name] {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

// enter returns a namespace and its visible tables. A caller may know of a
// namespace by a right to it, or to any of its tables.
func (a *api) enter(ctx context.Context, spelled string) (*metadata.Namespace, []string, error) {
	name, err := namespaceName(errNoNamespace, spelled)
	if err != nil {
		return nil, nil, err
	}
	tables, err := a.visible(ctx, name+".")
	if err == nil && len(tables) == 0 && name != defaultNamespace {
		err = access.From(ctx).Check(access.Describe, governsNamespace(name))
	}
	if err != nil {
		return nil, nil, err
	}
	n, err := a.namespace(ctx, name)
	return n, tables, err
}

func (a *api) listNamespaces(r *http.Request) (any, error) {
	ctx, list := r.Context(), [][]string{}
	if parent := r.URL.Query().Get("parent"); parent != "" {
		_, _, err := a.enter(ctx, parent) // namespaces do not nest
		return object{"namespaces": list}, err
	}
	names, err := a.store.NamespaceNames(ctx)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !access.From(ctx).May(access.Describe, governsNamespace(name)) })
	tables, err := a.visible(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		namespace, _, _ := strings.Cut(table, ".")
		names = append(names, namespace)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(names, defaultNamespace)))) {
		list = append(list, []string{name})
	}
	return object{"namespaces": list}, nil
}

func (a *api) loadNamespace(r *http.Request) (any, error) {
	n, _, err := a.enter(r.Context(), r.PathValue("namespace"))
	if err != nil {
		return nil, err
	}
	return object{"namespace": []string{n.Name}, "properties": n.Properties}, nil
}

func (a *api) listTables(r *http.Request) (any, error) {
	_, names, err := a.enter(r.Context(), r.PathValue("namespace"))
	list := []identifier{}
	for _, name := range names {
		namespace, table, _ := strings.Cut(name, ".")
		list = append(list, identifier{Name: table, Namespace: []string{namespace}})
	}
	return object{"identifiers": list}, err
}

func (a *api) createNamespace(r *http.Request) (any, error) {
	var request struct {
		Namespace  []string          `json:"namespace"`
		Properties map[string]string `json:"properties"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	ctx := r.Context()
	name, err := namespaceName(errInvalid, strings.Join(request.Namespace, "."))
	if err != nil {
		return nil, err
	}
	if err := access.From(ctx).Check(access.Create, governsNamespace(name)); err != nil {
		return nil, err
	}
	n, err := a.namespace(ctx, name)
	if errors.Is(err, errNoNamespace) {
		maps.Copy(n.Properties, request.Properties)
		if err = a.putNamespace(ctx, n); !errors.Is(err, metadata.ErrConflict) {
			audit(r, err, governsNamespace(name), "create namespace")
			return object{"namespace": []string{name}, "properties": n.Properties}, err
		}
	} else if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w: %s", errNamespaceExists, name)
}

// pathNamespace returns the namespace in the request's path, if the caller may do op to it.
func (a *api) pathNamespace(r *http.Request, op access.Operation) (*metadata.Namespace, error) {
	name, err := namespaceName(errNoNamespace, r.PathValue("namespace"))
	if err != nil {
		return nil, err
	}
	if err := access.From(r.Context()).Check(op, governsNamespace(name)); err != nil {
		return nil, err
	}
	return a.namespace(r.Context(), name)
}

func (a *api) updateNamespace(r *http.Request) (any, error) {
	n, err := a.pathNamespace(r, access.Alter)
	if err != nil {
		return nil, err
	}
	var request struct {
		Removals []string          `json:"removals"`
		Updates  map[string]string `json:"updates"`
	}
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	removed, missing := []string{}, []string{}
	for _, key := range request.Removals {
		if _, both := request.Updates[key]; both {
			return nil, fmt.Errorf("%w: %q", errContradiction, key)
		}
		if _, had := n.Properties[key]; had {
			removed = append(removed, key)
		} else {
			missing = append(missing, key)
		}
		delete(n.Properties, key)
	}
	maps.Copy(n.Properties, request.Updates)
	updated := slices.AppendSeq([]string{}, maps.Keys(request.Updates))
	slices.Sort(updated)
	return object{"updated": updated, "removed": removed, "missing": missing}, a.putNamespace(r.Context(), n)
}

func (a *api) dropNamespace(r *http.Request) (any, error) {
	n, err := a.pathNamespace(r, access.Delete)
	if err != nil {
		return nil, err
	}
	switch tables, err := a.tables(r.Context(), n.Name+"."); {
	case err != nil:
		return nil, err
	case len(tables) > 0:
		return nil, fmt.Errorf("%w: %s", errNotEmpty, n.Name)
	case n.Name == defaultNamespace:
		return nil, fmt.Errorf("%w: the namespace %s always exists", errForbidden, n.Name)
	}
	return nil, a.store.DeleteNamespace(r.Context(), n.Name)
}
