package registry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tarn/tarn/internal/access"
)

// API is Confluent's, at the root of a port. A subject has the ACLs of the topic
// that access.Subject gives. Describe reads it, so producers and consumers both can.
func (r *Registry) API() access.API {
	constant := func(v any) endpoint { return func(context.Context, *request) (any, error) { return v, nil } }
	var (
		// These handlers leave out, or refuse, what belongs to subjects that the caller cannot describe.
		filtered  = access.LoggedIn
		describe  = onSubject(access.Describe)
		configure = onSubject(access.AlterConfigs)
		remove    = onSubject(access.Delete)
		govern    = access.OnCluster(access.AlterConfigs)
	)
	api := access.API{Refuse: refuseCaller, TrailingSlash: true, Routes: []access.Route{
		noRoutes(func(req *http.Request) string { return "The schema registry has no " + req.Method + " " + req.URL.Path }),
	}}
	for _, route := range []struct {
		pattern string
		needs   access.Need
		serve   endpoint
	}{
		{"GET /{$}", access.LoggedIn, constant(struct{}{})},
		{"GET /contexts", access.LoggedIn, constant([]string{"."})},
		{"GET /schemas/types", access.LoggedIn, constant([]string{"JSON", "PROTOBUF", "AVRO"})},

		{"GET /schemas", filtered, r.listSchemas},
		{"GET /schemas/ids/{id}", filtered, r.getSchema},
		{"GET /schemas/ids/{id}/schema", filtered, textOf(r.getSchema)},
		{"GET /schemas/ids/{id}/subjects", filtered, r.listSchemaSubjects},
		{"GET /schemas/ids/{id}/versions", filtered, r.listSchemaVersions},

		{"GET /subjects", filtered, r.listSubjects},
		{"POST /subjects/{subject}", describe, r.lookUp},
		{"DELETE /subjects/{subject}", remove, r.removeSubject},
		{"GET /subjects/{subject}/versions", describe, r.listVersions},
		{"POST /subjects/{subject}/versions", onSubject(access.Write), r.addVersion},
		{"GET /subjects/{subject}/versions/{version}", describe, r.getVersion},
		{"DELETE /subjects/{subject}/versions/{version}", remove, r.removeVersion},
		{"GET /subjects/{subject}/versions/{version}/schema", describe, textOf(r.getVersion)},
		{"GET /subjects/{subject}/versions/{version}/referencedby", describe, r.listReferrers},

		{"POST /compatibility/subjects/{subject}/versions", describe, r.testCompatibility},
		{"POST /compatibility/subjects/{subject}/versions/{version}", describe, r.testCompatibility},

		{"GET /config", access.LoggedIn, r.getConfig},
		{"PUT /config", govern, r.putConfig},
		{"DELETE /config", govern, r.resetConfig},
		{"GET /config/{subject}", describe, r.getConfig},
		{"PUT /config/{subject}", configure, r.putConfig},
		{"DELETE /config/{subject}", configure, r.resetConfig},

		{"GET /mode", access.LoggedIn, r.getMode},
		{"PUT /mode", govern, r.putMode},
		{"DELETE /mode", govern, r.resetMode},
		{"GET /mode/{subject}", describe, r.getMode},
		{"PUT /mode/{subject}", configure, r.putMode},
		{"DELETE /mode/{subject}", configure, r.resetMode},
	} {
		// A POST only asks, or is a producer's registration, which audits itself if it is news.
		quiet := strings.HasPrefix(route.pattern, http.MethodPost)
		api.Routes = append(api.Routes, access.Route{Pattern: route.pattern, Needs: route.needs, Handler: r.serve(route.serve), Quiet: quiet})
	}
	return api
}

func onSubject(op access.Operation) access.Need {
	return access.Checked(func(c access.Caller, req *http.Request) error {
		return c.Check(op, access.Subject(req.PathValue("subject")))
	})
}

// noRoutes answers for every path that nothing else on the port serves.
func noRoutes(message func(*http.Request) string) access.Route {
	return access.Route{Pattern: "/", Needs: access.LoggedIn, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		writeRefusal(w, &refusal{codeNoRoute, message(req)})
	})}
}

// refuseCaller uses Confluent's codes 40101 and 40301.
func refuseCaller(w http.ResponseWriter, status int, message string) {
	writeRefusal(w, &refusal{status*100 + 1, message})
}

// visible returns the usages whose subjects the caller may describe.
func (q *request) visible(usages []usage) []usage {
	caller := access.From(q.Context())
	return slices.DeleteFunc(slices.Clone(usages), func(u usage) bool { return !caller.May(access.Describe, access.Subject(u.subject)) })
}

// submission decodes a body that carries a schema. Its references need the right
// to read them, or the reasons for a refusal would give their text away.
func (q *request) submission() (*submission, error) {
	sub := new(submission)
	if err := q.decode(sub); err != nil {
		return nil, err
	}
	for _, ref := range sub.References {
		if err := access.From(q.Context()).Check(access.Describe, access.Subject(ref.Subject)); err != nil {
			return nil, refuse(codeForbidden, "Reference %q: %v", ref.Name, err)
		}
	}
	return sub, nil
}
