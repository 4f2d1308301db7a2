package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// NewAPI serves Iceberg's REST API for namespaces and tables, at root + "/v1".
// config tells clients how to reach the bucket, and must hold no secret.
//
// Each handler checks the caller's rights itself: which topic a request
// concerns is known only once its table's name has been looked up.
func NewAPI(catalog *Builtin, root string, config map[string]string) access.API {
	a := &api{Builtin: catalog, config: config}
	turns := make(chan struct{}, limits.CatalogChanges)
	routes := []access.Route{
		{Pattern: "GET " + root + "/v1/config", Needs: access.LoggedIn, Handler: endpoint(a.loadConfig)},
		{Pattern: root + "/", Needs: access.LoggedIn, Handler: endpoint(unsupported)},
	}
	for _, route := range []struct {
		method, path string
		serve        endpoint
	}{
		{"GET", "/namespaces", a.listNamespaces},
		{"POST", "/namespaces", a.createNamespace},
		{"GET", "/namespaces/{namespace}", a.loadNamespace},
		{"HEAD", "/namespaces/{namespace}", a.loadNamespace},
		{"DELETE", "/namespaces/{namespace}", a.dropNamespace},
		{"POST", "/namespaces/{namespace}/properties", a.updateNamespace},
		{"POST", "/namespaces/{namespace}/register", a.registerTable},
		{"GET", "/namespaces/{namespace}/tables", a.listTables},
		{"POST", "/namespaces/{namespace}/tables", a.createTable},
		{"GET", "/namespaces/{namespace}/tables/{table}", a.loadTable},
		{"HEAD", "/namespaces/{namespace}/tables/{table}", a.tableExists},
		{"POST", "/namespaces/{namespace}/tables/{table}", a.commitTable},
		{"DELETE", "/namespaces/{namespace}/tables/{table}", a.dropTable},
		{"POST", "/tables/rename", a.renameTable},
	} {
		var handler http.Handler = route.serve
		if route.method == http.MethodPost {
			handler = inTurn(turns, handler)
		}
		// The POSTs whose paths do not say what they change call audit.
		quiet := route.method == http.MethodPost && !strings.HasSuffix(route.path, "{table}") && !strings.HasSuffix(route.path, "/properties")
		routes = append(routes, access.Route{Pattern: route.method + " " + root + "/v1" + route.path, Needs: access.LoggedIn, Handler: handler, Quiet: quiet})
		a.endpoints = append(a.endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	return access.API{Routes: routes, Refuse: func(w http.ResponseWriter, status int, message string) {
		kind := map[int]string{http.StatusUnauthorized: "NotAuthorizedException", http.StatusForbidden: "ForbiddenException"}[status]
		respond(w, status, object{"error": apiError{status, cmp.Or(kind, "ServiceUnavailableException"), message}})
	}}
}

type api struct {
	*Builtin
	config    map[string]string
	endpoints []string
}

type object = map[string]any

func (a *api) loadConfig(*http.Request) (any, error) {
	// Defaults, not overrides: a client may reach the bucket by another address.
	return object{"defaults": a.config, "overrides": object{}, "endpoints": a.endpoints}, nil
}

func unsupported(r *http.Request) (any, error) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		return nil, fmt.Errorf("%w at %q", errNoRoute, r.URL.Path)
	}
	return nil, errUnsupported
}

// governs returns what a table's ACLs are set on: its topic, or else its own name as if that were a topic's.
func governs(claim *metadata.TableClaim) access.Resource {
	return access.Topic(cmp.Or(claim.TopicName, claim.Table))
}

// governsNamespace ends in a dot, so that one prefixed ACL covers a namespace and its tables.
func governsNamespace(name string) access.Resource { return access.Topic(name + ".") }

// audit logs a change that was made, or that may have been.
func audit(r *http.Request, err error, on access.Resource, detail string) {
	if err == nil {
		access.From(r.Context()).Changed(on, detail)
	} else if toAPIError(r, err).Code >= http.StatusInternalServerError {
		access.From(r.Context()).Changed(on, "outcome unknown: "+detail)
	}
}

var validName = regexp.MustCompile(`^[a-z0-9_-]{1,255}$`).MatchString

// namespaceName folds case, as SQL does. If no namespace can have the name, its error is of the given kind.
func namespaceName(kind error, spelled string) (string, error) {
	if name := strings.ToLower(spelled); validName(name) {
		return name, nil
	}
	return "", fmt.Errorf("%w: %.300q: a name is 1 to 255 letters, digits, '_' and '-', and namespaces do not nest", kind, spelled)
}

// tableName returns NAMESPACE.TABLE, by the rules of namespaceName.
func tableName(kind error, namespace, table string) (string, error) {
	namespace, err := namespaceName(kind, namespace)
	if err != nil {
		return "", err
	}
	table, err = namespaceName(kind, table)
	return namespace + "." + table, err
}

// endpoint answers with JSON, or with no content where it returns nil.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch body, err := e(r); {
	case err != nil:
		failure := toAPIError(r, err)
		respond(w, failure.Code, object{"error": failure})
	case body == nil || r.Method == http.MethodHead:
		w.WriteHeader(http.StatusNoContent)
	default:
		respond(w, http.StatusOK, body)
	}
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

type apiError struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

var (
	errInvalid         = errors.New("invalid request")
	errForbidden       = errors.New("refused")
	errNoNamespace     = errors.New("no such namespace")
	errNamespaceExists = errors.New("the namespace exists")
	errNotEmpty        = errors.New("the namespace is not empty")
	errContradiction   = errors.New("a property cannot be both set and removed")
	errTooLarge        = errors.New("the request passes the catalog's limit")
	errNoRoute         = errors.New("the catalog has nothing")
	errUnsupported     = errors.New("the catalog has namespaces and tables, but no views, scan planning or transactions over several tables")
)

// refusals are the errors after which nothing has changed, as Iceberg's clients know them.
var refusals = []struct {
	err  error
	code int
	kind string
}{
	{errInvalid, http.StatusBadRequest, "BadRequestException"},
	{errForbidden, http.StatusForbidden, "ForbiddenException"},
	{ErrNoTable, http.StatusNotFound, "NoSuchTableException"},
	{errNoNamespace, http.StatusNotFound, "NoSuchNamespaceException"},
	{errNoRoute, http.StatusNotFound, "NotFoundException"},
	{errUnsupported, http.StatusNotAcceptable, "UnsupportedOperationException"},
	{ErrExists, http.StatusConflict, "AlreadyExistsException"},
	{errNamespaceExists, http.StatusConflict, "AlreadyExistsException"},
	{errNotEmpty, http.StatusConflict, "NamespaceNotEmptyException"},
	{ErrConflict, http.StatusConflict, "CommitFailedException"},
	{metadata.ErrConflict, http.StatusConflict, "CommitFailedException"},
	{errTooLarge, http.StatusRequestEntityTooLarge, "BadRequestException"},
	{errContradiction, http.StatusUnprocessableEntity, "UnprocessableEntityException"},
}

func toAPIError(r *http.Request, err error) apiError {
	if _, denied := errors.AsType[*access.Refusal](err); denied {
		return apiError{http.StatusForbidden, "ForbiddenException", err.Error()}
	}
	for _, refusal := range refusals {
		if errors.Is(err, refusal.err) {
			return apiError{refusal.code, refusal.kind, err.Error()}
		}
	}
	if r.Method == http.MethodPost {
		// After a 503, older clients delete the files of a commit that may have been applied.
		return apiError{http.StatusInternalServerError, "CommitStateUnknownException", err.Error()}
	}
	return apiError{http.StatusServiceUnavailable, "ServiceUnavailableException", err.Error()}
}
