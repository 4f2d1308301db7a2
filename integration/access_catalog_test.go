package integration

import (
	"encoding/json"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/rights"
)

var _ = addRoutes(catalogRoutes()...)

func catalogRoutes() []route {
	const (
		namespaces = "/iceberg/v1/namespaces"
		inPattern  = namespaces + "/{namespace}"
		onPattern  = inPattern + "/tables/{table}"

		lab, topics = namespaces + "/NAME", namespaces + "/tarn/tables/NAME"
		own         = lab + "/tables/t"
		definition  = `{"name": "t", "schema": {"type": "struct", "fields": []}}`
		change      = `{"updates": [{"action": "set-properties", "updates": {"comment": "mine"}}]}`
	)
	var (
		describe, read = rights.Topic(rights.Describe), rights.Topic(rights.Read)
		create, remove = rights.Topic(rights.Create), rights.Topic(rights.Delete)
		write, alter   = rights.Topic(rights.Write), rights.Topic(rights.Alter)
	)
	namespace := func(s *scene) { s.must(http.MethodPost, namespaces, `{"namespace": ["NAME"]}`) }
	table := func(s *scene) {
		namespace(s)
		var made struct {
			File string `json:"metadata-location"`
		}
		require.NoError(s.t, json.Unmarshal([]byte(s.must(http.MethodPost, lab+"/tables", definition)), &made))
		s.set("FILE", made.File)
	}
	dropped := func(s *scene) {
		table(s)
		s.must(http.MethodDelete, own, "")
	}
	return []route{
		{pattern: "/iceberg/", path: "/iceberg/v1/nothing", status: http.StatusNotFound},
		{pattern: "GET /iceberg/v1/config", path: "/iceberg/v1/config"},

		{pattern: "GET " + namespaces, path: namespaces, prepare: namespace, needs: rights.All(describe), refusal: http.StatusOK},
		{pattern: "POST " + namespaces, path: namespaces, body: `{"namespace": ["NAME"]}`, needs: rights.All(create)},
		{pattern: "GET " + inPattern, path: lab, prepare: namespace, needs: rights.All(describe)},
		{pattern: "HEAD " + inPattern, path: lab, prepare: namespace, needs: rights.All(describe), status: http.StatusNoContent},
		{pattern: "DELETE " + inPattern, path: lab, prepare: namespace, needs: rights.All(remove), status: http.StatusNoContent},
		{pattern: "POST " + inPattern + "/properties", path: lab + "/properties", body: `{"updates": {"k": "v"}}`, prepare: namespace, needs: rights.All(alter)},

		{pattern: "GET " + inPattern + "/tables", path: namespaces + "/tarn/tables", prepare: (*scene).table, needs: rights.All(describe), refusal: http.StatusOK},
		{pattern: "GET " + onPattern, path: topics, prepare: (*scene).table, needs: rights.All(read)},
		{pattern: "POST " + onPattern, path: topics, body: change, prepare: (*scene).table, needs: rights.All(alter, read)},

		{pattern: "POST " + inPattern + "/tables", path: lab + "/tables", body: definition, prepare: namespace, needs: rights.All(create)},
		{pattern: "HEAD " + onPattern, path: own, prepare: table, needs: rights.All(describe), status: http.StatusNoContent},
		{pattern: "POST " + onPattern, path: own, body: change, prepare: table, needs: rights.All(write, read)},
		{pattern: "POST " + onPattern, path: own, body: `{"requirements": [{"type": "assert-create"}]}`, needs: rights.All(create), status: http.StatusBadRequest},
		{pattern: "DELETE " + onPattern, path: own, prepare: table, needs: rights.All(remove), status: http.StatusNoContent},
		{pattern: "POST " + inPattern + "/register", path: lab + "/register", body: `{"name": "t", "metadata-location": "FILE"}`,
			prepare: dropped, needs: rights.All(create, read)},
		{pattern: "POST /iceberg/v1/tables/rename", path: "/iceberg/v1/tables/rename",
			body:    `{"source": {"namespace": ["NAME"], "name": "t"}, "destination": {"namespace": ["NAME"], "name": "u"}}`,
			prepare: table, needs: rights.All(remove, read, create), status: http.StatusNoContent},
	}
}
