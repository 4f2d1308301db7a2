package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tarn/tarn/metadata"
)

// NewHandler serves the part of Iceberg's REST API that engines need to list
// and read tables, and to drop one that no topic needs. Paths start at /v1.
// config tells clients how to reach the bucket, and must hold no secret.
func NewHandler(catalog *Builtin, config map[string]string) http.Handler {
	a := &api{catalog: catalog, config: config}
	mux := http.NewServeMux()
	for _, route := range []struct {
		method, path string
		serve        endpoint
	}{
		{"GET", "/namespaces", a.listNamespaces},
		{"GET", "/namespaces/{namespace}", a.loadNamespace},
		{"HEAD", "/namespaces/{namespace}", a.loadNamespace},
		{"GET", "/namespaces/{namespace}/tables", a.listTables},
		{"GET", "/namespaces/{namespace}/tables/{table}", a.loadTable},
		{"HEAD", "/namespaces/{namespace}/tables/{table}", a.loadTable},
		{"DELETE", "/namespaces/{namespace}/tables/{table}", a.dropTable},
	} {
		mux.Handle(route.method+" /v1"+route.path, route.serve)
		a.endpoints = append(a.endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	mux.Handle("GET /v1/config", endpoint(a.loadConfig))
	mux.Handle("/", endpoint(unsupported))
	return mux
}

// DefaultNamespace exists even while it has no table.
const DefaultNamespace = "tarn"

type api struct {
	catalog   *Builtin
	config    map[string]string
	endpoints []string
}

type object = map[string]any

func (a *api) loadConfig(*http.Request) (any, error) {
	// Defaults, not overrides: a client may reach the bucket by another address.
	return object{"defaults": a.config, "overrides": object{}, "endpoints": a.endpoints}, nil
}

func (a *api) listNamespaces(r *http.Request) (any, error) {
	list := [][]string{}
	if parent := r.URL.Query().Get("parent"); parent != "" {
		// Namespaces do not nest.
		_, err := a.tablesIn(r, parent)
		return object{"namespaces": list}, err
	}
	names, err := a.catalog.Names(r.Context())
	if err != nil {
		return nil, err
	}
	namespaces := []string{DefaultNamespace}
	for _, name := range names {
		namespace, _, _ := strings.Cut(name, ".")
		namespaces = append(namespaces, namespace)
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		list = append(list, []string{namespace})
	}
	return object{"namespaces": list}, nil
}

func (a *api) loadNamespace(r *http.Request) (any, error) {
	namespace := r.PathValue("namespace")
	_, err := a.tablesIn(r, namespace)
	return object{"namespace": []string{namespace}, "properties": object{}}, err
}

func (a *api) listTables(r *http.Request) (any, error) {
	tables, err := a.tablesIn(r, r.PathValue("namespace"))
	return object{"identifiers": tables}, err
}

// tablesIn lists a namespace, which exists while it has a table.
func (a *api) tablesIn(r *http.Request, namespace string) ([]object, error) {
	names, err := a.catalog.Names(r.Context())
	if err != nil {
		return nil, err
	}
	folded, tables := strings.ToLower(namespace), []object{}
	for _, name := range names {
		if in, table, _ := strings.Cut(name, "."); in == folded {
			tables = append(tables, object{"namespace": []string{in}, "name": table})
		}
	}
	if len(tables) == 0 && folded != DefaultNamespace {
		return nil, &apiError{http.StatusNotFound, "NoSuchNamespaceException", fmt.Sprintf("namespace %q does not exist", namespace)}
	}
	return tables, nil
}

func (a *api) loadTable(r *http.Request) (any, error) {
	t, err := a.catalog.Load(r.Context(), tableName(r))
	if err != nil {
		return nil, err
	}
	// A table's config would override the client's own, so it stays empty.
	return object{"metadata-location": t.MetadataURL, "metadata": t.Metadata, "config": object{}}, nil
}

func (a *api) dropTable(r *http.Request) (any, error) {
	// Python's client spells it True.
	return nil, a.catalog.Drop(r.Context(), tableName(r), strings.EqualFold(r.URL.Query().Get("purgeRequested"), "true"))
}

// tableName folds case, as SQL does: Tarn's names are all in lower case.
func tableName(r *http.Request) string {
	return strings.ToLower(r.PathValue("namespace") + "." + r.PathValue("table"))
}

func unsupported(r *http.Request) (any, error) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil, &apiError{http.StatusNotFound, "NotFoundException", fmt.Sprintf("the catalog has nothing at %q", r.URL.Path)}
	}
	return nil, &apiError{http.StatusNotAcceptable, "UnsupportedOperationException",
		"Tarn's catalog lists, loads and drops tables; to add rows to one, produce to its topic"}
}

// endpoint answers with JSON, or with no content where it returns nil.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status := http.StatusOK
	body, err := e(r)
	if err != nil {
		failure := toAPIError(err)
		status, body = failure.Code, object{"error": failure}
	} else if body == nil || r.Method == http.MethodHead {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

type apiError struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (e *apiError) Error() string { return e.Message }

func toAPIError(err error) *apiError {
	var known *apiError
	switch {
	case errors.Is(err, ErrNoTable):
		return &apiError{http.StatusNotFound, "NoSuchTableException", err.Error()}
	case errors.Is(err, metadata.ErrTableInUse):
		return &apiError{http.StatusForbidden, "ForbiddenException", err.Error()}
	default:
		errors.As(err, &known)
		return cmp.Or(known, &apiError{http.StatusServiceUnavailable, "ServiceUnavailableException", err.Error()})
	}
}
