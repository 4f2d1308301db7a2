package integration

import (
	"errors"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

var _ = addRoutes(apiRoutes()...)

func apiRoutes() []route {
	const (
		topics, tables, groups = "/api/v1/topics", "/api/v1/tables", "/api/v1/groups"
		commit                 = `{"topic": "NAME", "offsets": "0:1"}`
	)
	on := func(ops ...kmsg.ACLOperation) (needs []rights.Right) {
		for _, op := range ops {
			needs = append(needs, rights.Topic(op))
		}
		return needs
	}
	topic, table := (*scene).topic, (*scene).table
	group := func(s *scene) {
		s.topic()
		s.must(http.MethodPut, groups+"/NAME/offsets", commit)
	}
	// The catalog has a round a moment before Tarn notes it as applied.
	settled := func(s *scene) {
		s.table()
		harness.Eventually(s.t, "the first round", func() error {
			if status := s.must(http.MethodGet, tables+"/NAME", ""); !strings.Contains(status, `"tableEnd":1`) || !strings.Contains(status, `"pendingRounds":0`) {
				return errors.New(status)
			}
			return nil
		})
	}
	return []route{
		{pattern: "GET /ui", path: "/ui", public: true, status: http.StatusFound},
		{pattern: "GET /ui/{file...}", path: "/ui/", public: true},
		{pattern: "/api/v1/", path: "/api/v1/nothing", status: http.StatusNotFound},
		{pattern: "GET /api/v1/status", path: "/api/v1/status", needs: rights.All(rights.Cluster(rights.Describe))},

		{pattern: "GET " + topics, path: topics, prepare: topic, needs: on(rights.Describe), refusal: http.StatusOK},
		{pattern: "POST " + topics, path: topics, body: `{"name": "NAME"}`, needs: on(rights.Create), instead: rights.All(rights.Cluster(rights.Create))},
		{pattern: "GET " + topics + "/{topic}", path: topics + "/NAME", prepare: topic, needs: on(rights.Describe)},
		{pattern: "GET " + topics + "/{topic}", path: topics + "/NAME", needs: on(rights.Describe), status: http.StatusNotFound},
		{pattern: "PATCH " + topics + "/{topic}", path: topics + "/NAME", body: `{"partitions": 9}`, prepare: topic, needs: on(rights.Alter)},
		{pattern: "PATCH " + topics + "/{topic}", path: topics + "/NAME", body: `{"settings": {"retention.ms": "-1"}}`, prepare: topic, needs: on(rights.Describe, rights.AlterConfigs)},
		{pattern: "DELETE " + topics + "/{topic}", path: topics + "/NAME", prepare: topic, needs: on(rights.Delete)},
		{pattern: "GET " + topics + "/{topic}/records", path: topics + "/NAME/records", prepare: topic, needs: on(rights.Read)},
		{pattern: "POST " + topics + "/{topic}/records", path: topics + "/NAME/records", body: `{"records": [{"value": null}]}`, prepare: topic, needs: on(rights.Write)},
		{pattern: "POST " + topics + "/{topic}/producers", path: topics + "/NAME/producers", prepare: topic, needs: on(rights.Write)},

		{pattern: "GET " + groups, path: groups, prepare: group, needs: rights.All(rights.Group(rights.Describe)), refusal: http.StatusOK},
		{pattern: "GET " + groups + "/{group}", path: groups + "/NAME", prepare: group, needs: rights.All(rights.Group(rights.Describe))},
		{pattern: "PUT " + groups + "/{group}/offsets", path: groups + "/NAME/offsets", body: commit, prepare: topic, needs: rights.All(rights.Group(rights.Read), rights.Topic(rights.Read))},

		{pattern: "GET " + tables, path: tables, prepare: table, needs: on(rights.Describe), refusal: http.StatusOK},
		{pattern: "GET " + tables + "/{topic}", path: tables + "/NAME", prepare: table, needs: on(rights.Describe)},
		{pattern: "GET " + tables + "/{topic}/clocks", path: tables + "/NAME/clocks", prepare: table, needs: on(rights.Describe)},
		{pattern: "GET " + tables + "/{topic}/dead-letters", path: tables + "/NAME/dead-letters", prepare: table, needs: on(rights.Read)},
		{pattern: "POST " + tables + "/{topic}/verify", path: tables + "/NAME/verify", body: "{}", prepare: table, needs: on(rights.Read)},
		{pattern: "POST " + tables + "/{topic}/rebuild", path: tables + "/NAME/rebuild", body: "{}", prepare: settled, needs: on(rights.Alter)},
	}
}
