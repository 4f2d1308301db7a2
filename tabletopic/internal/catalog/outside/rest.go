package outside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// rest is a catalog that speaks Iceberg's REST API.
type rest struct {
	*client
	settings cached[map[string]string]
}

type object = map[string]any

func newREST(c *client, warehouse, prefix string) *rest {
	r := &rest{client: c}
	r.settings.fetch = func(ctx context.Context) (map[string]string, time.Time, error) {
		var reply struct{ Defaults, Overrides map[string]string }
		path := "/v1/config"
		if warehouse != "" {
			path += "?warehouse=" + strings.ReplaceAll(url.QueryEscape(warehouse), "+", "%20")
		}
		if err := c.do(ctx, call{method: http.MethodGet, path: path, out: &reply}); err != nil {
			// Not wrapped: a 404 from here says nothing of any table.
			return nil, time.Time{}, fmt.Errorf("read the catalog's configuration: %v", err)
		}
		settings := with(reply.Defaults, "prefix", cmp.Or(prefix, reply.Defaults["prefix"]))
		maps.Copy(settings, reply.Overrides)
		return settings, time.Time{}, nil
	}
	return r
}

// do makes a call under the catalog's prefix.
func (r *rest) do(ctx context.Context, c call) error {
	settings, err := r.settings.get(ctx)
	if err != nil {
		return err
	}
	// A prefix comes escaped, and may have several parts.
	c.path = strings.TrimSuffix("/v1/"+strings.Trim(settings["prefix"], "/"), "/") + c.path
	err = r.client.do(ctx, c)
	switch a := answerIn(err); {
	case a.status != http.StatusNotFound:
		return err
	case a.kind == "" || strings.Contains(strings.ToLower(a.kind), "warehouse"):
		r.settings.forget() // a warehouse that is made again may have another prefix
		return err
	default:
		return fmt.Errorf("%w: %w", catalog.ErrNoTable, err)
	}
}

// Tarn's names need no escaping in a path.
func tablePath(name string) string {
	namespace, table, _ := strings.Cut(name, ".")
	return "/namespaces/" + namespace + "/tables/" + table
}

// tableCall makes a call whose reply is a table. conflict is what a 409 means.
func (r *rest) tableCall(ctx context.Context, c call, conflict error) (version, error) {
	var reply struct {
		Location string          `json:"metadata-location"`
		Metadata json.RawMessage `json:"metadata"`
	}
	c.out = &reply
	if err := r.do(ctx, c); conflict != nil && answerIn(err).status == http.StatusConflict {
		return version{}, fmt.Errorf("%w: %w", conflict, err)
	} else if err != nil {
		return version{}, err
	}
	meta, err := table.ParseMetadataBytes(reply.Metadata)
	if err != nil {
		return version{}, fmt.Errorf("read the metadata that %s sent: %w", r.address, err)
	}
	return version{url: reply.Location, meta: meta}, nil
}

func (r *rest) try(ctx context.Context) error {
	return r.do(ctx, call{method: http.MethodGet, path: "/namespaces", out: &struct{}{}})
}

func (r *rest) load(ctx context.Context, name string) (version, error) {
	return r.tableCall(ctx, call{method: http.MethodGet, path: tablePath(name)}, nil)
}

func (r *rest) create(ctx context.Context, def catalog.Definition, location string) (version, error) {
	namespace, name, _ := strings.Cut(def.Name, ".")
	request := object{
		"name": name, "location": location, "schema": def.Schema, "partition-spec": &def.Spec,
		"stage-create": false, "properties": with(def.Properties, table.PropertyFormatVersion, "2"),
	}
	v, err := r.createIn(ctx, namespace, request)
	if isRefusal(err) {
		delete(request, "location")
		v, err = r.createIn(ctx, namespace, request)
	}
	return v, err
}

// isRefusal reports whether the catalog has turned down something that the
// request asked for. Catalogs agree on no one status for that.
func isRefusal(err error) bool {
	switch a := answerIn(err); a.status {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusNotAcceptable, http.StatusUnprocessableEntity:
		return a.kind != "" || a.message != ""
	}
	return false
}

// createIn makes the namespace only if it is missing, since Tarn may have no right to.
func (r *rest) createIn(ctx context.Context, namespace string, request object) (version, error) {
	create := call{method: http.MethodPost, path: "/namespaces/" + namespace + "/tables", in: request}
	v, err := r.tableCall(ctx, create, catalog.ErrExists)
	if !errors.Is(err, catalog.ErrNoTable) {
		return v, err
	}
	err = r.do(ctx, call{method: http.MethodPost, path: "/namespaces", in: object{"namespace": []string{namespace}, "properties": object{}}})
	if err != nil && answerIn(err).status != http.StatusConflict {
		return v, fmt.Errorf("create namespace %s: %v", namespace, err)
	}
	return r.tableCall(ctx, create, catalog.ErrExists)
}

func (r *rest) commit(ctx context.Context, name string, change catalog.Change) (version, error) {
	namespace, short, _ := strings.Cut(name, ".")
	return r.tableCall(ctx, call{method: http.MethodPost, path: tablePath(name), in: object{
		"identifier":   object{"namespace": []string{namespace}, "name": short},
		"requirements": append([]table.Requirement{}, change.Requirements...),
		"updates":      change.SingleRemovals(),
	}}, catalog.ErrConflict)
}

func (r *rest) drop(ctx context.Context, name string, purge bool) error {
	err := r.do(ctx, call{method: http.MethodDelete, path: fmt.Sprintf("%s?purgeRequested=%t", tablePath(name), purge)})
	if purge && isRefusal(err) {
		// Polaris purges nothing unless it is set up to.
		return r.drop(ctx, name, false)
	}
	return err
}

// vend is the only call that asks for keys: they cost the catalog a call to
// its cloud, and one that cannot vend them refuses the whole request.
func (r *rest) vend(ctx context.Context, name, location string) (map[string]string, error) {
	var reply struct {
		Config      map[string]string
		Credentials []struct {
			Prefix string
			Config map[string]string
		} `json:"storage-credentials"`
	}
	settings, err := r.settings.get(ctx)
	if err != nil {
		return nil, err
	}
	header := http.Header{"X-Iceberg-Access-Delegation": {"vended-credentials"}}
	if err := r.do(ctx, call{method: http.MethodGet, path: tablePath(name), header: header, out: &reply}); isRefusal(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	vended, longest := maps.Clone(settings), -1
	maps.Copy(vended, reply.Config)
	var closest map[string]string
	for _, c := range reply.Credentials {
		if prefix := layout.Canonical(c.Prefix); strings.HasPrefix(location+"/", prefix) && len(prefix) > longest {
			closest, longest = c.Config, len(prefix)
		}
	}
	if closest["s3.access-key-id"] != "" {
		delete(vended, "s3.session-token") // it belongs to other keys
	}
	maps.Copy(vended, closest)
	return vended, nil
}
