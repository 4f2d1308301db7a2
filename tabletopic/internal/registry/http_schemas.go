package registry

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/registry/schema"
)

// schemaBody is a schema as the API shows it.
type schemaBody struct {
	Subject    string        `json:"subject,omitempty"`
	Version    int32         `json:"version,omitempty"`
	ID         *int32        `json:"id,omitempty"`
	SchemaType schema.Format `json:"schemaType,omitempty"` // absent for Avro, which the oldest clients expect
	References []reference   `json:"references,omitempty"`
	Metadata   *notes        `json:"metadata,omitempty"`
	Schema     string        `json:"schema"`
	Deleted    bool          `json:"deleted,omitempty"`
	MaxID      int32         `json:"maxId,omitempty"`
}

func (r *Registry) show(ctx context.Context, q *request, u usage) (*schemaBody, error) {
	d, err := r.load(ctx, u.SchemaVersion)
	if err != nil {
		return nil, err
	}
	body := &schemaBody{Subject: u.subject, Version: u.Number, ID: &u.ID, References: d.References, Metadata: d.Metadata, Schema: d.Text, Deleted: u.Deleted}
	if d.Format != schema.Avro {
		body.SchemaType = d.Format
	}
	switch format := strings.ToLower(q.param("format")); {
	case format == "serialized" && d.Format == schema.Protobuf, format == "resolved" && d.Format == schema.Avro:
		s, err := d.parse()
		if err != nil {
			return nil, err
		}
		body.Schema, err = s.Portable()
		return body, err
	}
	return body, nil
}

// textOf turns an endpoint that shows a schema into one that sends only its text.
func textOf(fn endpoint) endpoint {
	return func(ctx context.Context, q *request) (any, error) {
		body, err := fn(ctx, q)
		if err != nil {
			return nil, err
		}
		return bareText(body.(*schemaBody).Schema), nil
	}
}

func (r *Registry) listSchemas(ctx context.Context, q *request) (any, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	usages := st.listed(q)
	if q.flag("latestOnly") {
		usages = lastOfEachSubject(usages)
	}
	if usages, err = page(q, usages); err != nil {
		return nil, err
	}
	bodies, bytes := make([]*schemaBody, len(usages)), 0
	const parallel = 16
	for from := 0; from < len(usages); from += parallel {
		var g errgroup.Group
		to := min(from+parallel, len(usages))
		for i := from; i < to; i++ {
			g.Go(func() (err error) {
				bodies[i], err = r.show(ctx, q, usages[i])
				return err
			})
		}
		if err := g.Wait(); err != nil {
			return nil, err
		}
		for _, b := range bodies[from:to] {
			bytes += len(b.Schema)
		}
		if bytes > limits.RegistryListBytes {
			return nil, refuse(codeTooLarge, "The list is larger than %d bytes; ask for it in parts with offset and limit.", limits.RegistryListBytes)
		}
	}
	return bodies, nil
}

// listed returns the versions that a listing's parameters select.
func (st *state) listed(q *request) []usage {
	prefix, see := q.param("subjectPrefix"), q.visibility()
	prefix = strings.TrimPrefix(strings.TrimPrefix(prefix, ":*:"), ":.:") // every context, the default context
	return slices.DeleteFunc(q.visible(st.usages), func(u usage) bool {
		return !see.shows(u.SchemaVersion) || !strings.HasPrefix(u.subject, prefix)
	})
}

func lastOfEachSubject(usages []usage) []usage {
	var last []usage
	for i, u := range usages {
		if i+1 == len(usages) || usages[i+1].subject != u.subject {
			last = append(last, u)
		}
	}
	return last
}

// holders returns the versions with the path's id that the caller may see.
// Soft-deleted ones count: records written with them must stay readable.
func (r *Registry) holders(ctx context.Context, q *request) (*state, []usage, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	id, err := strconv.ParseInt(strings.TrimSpace(q.PathValue("id")), 10, 32)
	if err != nil || len(st.byID[int32(id)]) == 0 {
		return nil, nil, refuse(codeNoSchema, "Schema %s not found", q.PathValue("id"))
	}
	usages := q.visible(st.byID[int32(id)])
	if len(usages) > 0 {
		return st, usages, nil
	}
	// The audit log may name the subject, and the reply may not.
	caller := access.From(ctx)
	_ = caller.Check(access.Describe, access.Subject(st.byID[int32(id)][0].subject))
	return nil, nil, refuse(codeForbidden, "%s is not allowed Describe on the topic of any subject that has schema %d", caller.Principal(), id)
}

func (r *Registry) getSchema(ctx context.Context, q *request) (any, error) {
	st, usages, err := r.holders(ctx, q)
	if err != nil {
		return nil, err
	}
	body, err := r.show(ctx, q, usages[0])
	if err != nil {
		return nil, err
	}
	body.Subject, body.Version, body.ID, body.Deleted = "", 0, nil, false
	if q.flag("fetchMaxId") {
		body.MaxID = st.MaxID
	}
	return body, nil
}

func (r *Registry) listSchemaSubjects(ctx context.Context, q *request) (any, error) {
	_, usages, err := r.holders(ctx, q)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, u := range usages {
		if q.visibility().shows(u.SchemaVersion) {
			names = append(names, u.subject)
		}
	}
	return page(q, slices.Compact(names))
}

func (r *Registry) listSchemaVersions(ctx context.Context, q *request) (any, error) {
	_, usages, err := r.holders(ctx, q)
	if err != nil {
		return nil, err
	}
	type place struct {
		Subject string `json:"subject"`
		Version int32  `json:"version"`
	}
	var places []place
	for _, u := range usages {
		if q.visibility().shows(u.SchemaVersion) {
			places = append(places, place{u.subject, u.Number})
		}
	}
	return page(q, places)
}
