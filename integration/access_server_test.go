package integration

import (
	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

var _ = addRoutes(
	route{pattern: "GET /healthz", path: "/healthz", public: true},
	route{pattern: "GET /readyz", path: "/readyz", public: true},
	route{pattern: "GET /metrics", path: "/metrics", public: true},
	route{pattern: "GET /debug/routes", path: "/debug/routes", needs: rights.All(rights.Cluster(rights.Alter))},
	route{pattern: "GET /debug/pprof/", path: "/debug/pprof/", needs: rights.All(rights.Cluster(rights.Alter))},
	route{pattern: "GET /debug/pprof/profile", path: "/debug/pprof/profile?seconds=1", needs: rights.All(rights.Cluster(rights.Alter))},
	route{pattern: "GET /debug/pprof/trace", path: "/debug/pprof/trace?seconds=0.01", needs: rights.All(rights.Cluster(rights.Alter))},
	route{pattern: "POST /iceberg/v1/oauth/tokens", path: "/iceberg/v1/oauth/tokens", public: true,
		body: "grant_type=client_credentials&client_id=" + harness.SuperUser + "&client_secret=" + harness.Password(harness.SuperUser)},
)
