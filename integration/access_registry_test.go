package integration

import (
	"encoding/json"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/rights"
)

var _ = addRoutes(registryRoutes()...)

func registryRoutes() []route {
	const (
		subject = "/subjects/NAME-value"
		schema  = `{"schema": "{\"type\": \"fixed\", \"name\": \"NAME\", \"size\": 1}"}`
	)
	var (
		describe  = rights.All(rights.Topic(rights.Describe))
		configure = rights.All(rights.Topic(rights.AlterConfigs))
		remove    = rights.All(rights.Topic(rights.Delete))
		govern    = rights.All(rights.Cluster(rights.AlterConfigs))
	)
	register := func(s *scene) {
		var reply struct{ ID int }
		require.NoError(s.t, json.Unmarshal([]byte(s.must(http.MethodPost, subject+"/versions", schema)), &reply))
		s.set("SCHEMA", reply.ID)
	}
	put := func(path, body string) func(*scene) { return func(s *scene) { s.must(http.MethodPut, path, body) } }
	const level, mode = `{"compatibility": "BACKWARD"}`, `{"mode": "READWRITE"}`
	return []route{
		{pattern: "/", path: "/nothing", status: http.StatusNotFound},
		{pattern: "GET /{$}", path: "/"},
		{pattern: "GET /contexts", path: "/contexts"},
		{pattern: "GET /schemas/types", path: "/schemas/types/"},

		{pattern: "GET /schemas", path: "/schemas", prepare: register, needs: describe, refusal: http.StatusOK},
		{pattern: "GET /schemas/ids/{id}", path: "/schemas/ids/SCHEMA", prepare: register, needs: describe},
		{pattern: "GET /schemas/ids/{id}/schema", path: "/schemas/ids/SCHEMA/schema", prepare: register, needs: describe},
		{pattern: "GET /schemas/ids/{id}/subjects", path: "/schemas/ids/SCHEMA/subjects", prepare: register, needs: describe},
		{pattern: "GET /schemas/ids/{id}/versions", path: "/schemas/ids/SCHEMA/versions", prepare: register, needs: describe},

		{pattern: "GET /subjects", path: "/subjects", prepare: register, needs: describe, refusal: http.StatusOK},
		{pattern: "POST /subjects/{subject}", path: subject, body: schema, prepare: register, needs: describe},
		{pattern: "DELETE /subjects/{subject}", path: subject + "/", prepare: register, needs: remove},
		{pattern: "GET /subjects/{subject}/versions", path: subject + "/versions", prepare: register, needs: describe},
		{pattern: "GET /subjects/{subject}/versions", path: subject + "/versions", needs: describe, status: http.StatusNotFound},
		{pattern: "POST /subjects/{subject}/versions", path: subject + "/versions", body: schema, needs: rights.All(rights.Topic(rights.Write))},
		{pattern: "POST /subjects/{subject}/versions", path: subject + "/versions", body: `{"id": 1000000, "schema": "\"int\""}`,
			needs: rights.All(rights.Topic(rights.Write), rights.Cluster(rights.AlterConfigs)), prepare: put("/mode/NAME-value", `{"mode": "IMPORT"}`)},
		{pattern: "POST /subjects/{subject}/versions", path: subject + "/versions", needs: rights.All(rights.Topic(rights.Write), rights.Topic(rights.Describe)),
			body:    `{"schema": "[\"NAME\"]", "references": [{"name": "NAME", "subject": "NAME.shared", "version": 1}]}`,
			prepare: func(s *scene) { s.must(http.MethodPost, "/subjects/NAME.shared/versions", schema) }},
		{pattern: "GET /subjects/{subject}/versions/{version}", path: subject + "/versions/latest", prepare: register, needs: describe},
		{pattern: "DELETE /subjects/{subject}/versions/{version}", path: subject + "/versions/1", prepare: register, needs: remove},
		{pattern: "GET /subjects/{subject}/versions/{version}/schema", path: subject + "/versions/1/schema", prepare: register, needs: describe},
		{pattern: "GET /subjects/{subject}/versions/{version}/referencedby", path: subject + "/versions/1/referencedby", prepare: register, needs: describe},
		{pattern: "POST /compatibility/subjects/{subject}/versions", path: "/compatibility" + subject + "/versions", body: schema, prepare: register, needs: describe},
		{pattern: "POST /compatibility/subjects/{subject}/versions/{version}", path: "/compatibility" + subject + "/versions/1", body: schema, prepare: register, needs: describe},

		{pattern: "GET /config", path: "/config"},
		{pattern: "PUT /config", path: "/config", body: level, needs: govern},
		{pattern: "DELETE /config", path: "/config", needs: govern},
		{pattern: "GET /config/{subject}", path: "/config/NAME-key?defaultToGlobal=true", needs: describe},
		{pattern: "PUT /config/{subject}", path: "/config/NAME-key", body: level, needs: configure},
		{pattern: "DELETE /config/{subject}", path: "/config/NAME-key", prepare: put("/config/NAME-key", level), needs: configure},

		{pattern: "GET /mode", path: "/mode"},
		{pattern: "PUT /mode", path: "/mode", body: mode, needs: govern},
		{pattern: "DELETE /mode", path: "/mode", needs: govern},
		{pattern: "GET /mode/{subject}", path: "/mode/NAME-key?defaultToGlobal=true", needs: describe},
		{pattern: "PUT /mode/{subject}", path: "/mode/NAME-key", body: mode, needs: configure},
		{pattern: "DELETE /mode/{subject}", path: "/mode/NAME-key", prepare: put("/mode/NAME-key", mode), needs: configure},
	}
}
