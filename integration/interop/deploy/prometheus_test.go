//go:build interop

package deploy

import (
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tarn/tarn/integration/internal/harness"
)

type alert struct {
	Alert, Expr string
	Annotations map[string]string
}

func readAlerts(t *testing.T, path string) (all []alert) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var file struct{ Groups []struct{ Rules []alert } }
	require.NoError(t, yaml.Unmarshal(text, &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	require.NotEmpty(t, all)
	return all
}

var (
	selector   = regexp.MustCompile(`\w+\{[^}]*\}`)
	metricName = regexp.MustCompile(`\b(tarn|process|go)_\w+`)
)

// selectors returns the series that an expression reads, each of which must be narrowed by labels.
func selectors(t *testing.T, expr string) []string {
	require.Empty(t, metricName.FindAllString(selector.ReplaceAllString(expr, ""), -1), "read from every job in %s", expr)
	return selector.FindAllString(expr, -1)
}

func promtool(t *testing.T, args ...string) harness.Command {
	return harness.Command{Path: harness.Peer(t, "prometheus", "usr", "bin", "promtool"), Args: args}
}

// prometheus is the URL of a server.
type prometheus string

// startPrometheus scrapes HTTP ports as the job "tarn", with the shipped rules as they are.
func startPrometheus(t *testing.T, targets ...string) prometheus {
	config, err := json.Marshal(map[string]any{
		"global":         map[string]any{"scrape_interval": "1s", "evaluation_interval": "1s"},
		"rule_files":     []string{chartFile(t, "files", "alerts.yaml")},
		"scrape_configs": []any{map[string]any{"job_name": "tarn", "static_configs": []any{map[string]any{"targets": targets}}}},
	})
	require.NoError(t, err)
	addr := harness.FreeAddr(t)
	harness.Serve(t, "Prometheus", harness.Command{
		Path: harness.Peer(t, "prometheus", "usr", "bin", "prometheus"),
		Args: []string{"--config.file=" + writeFile(t, "config.yaml", string(config)), "--storage.tsdb.path=data", "--web.listen-address=" + addr},
	}, func() error {
		_, err := harness.Get("http://" + addr + "/-/ready")
		return err
	})
	return prometheus("http://" + addr)
}

func (p prometheus) get(t *testing.T, path string, data any) {
	body, err := harness.Get(string(p) + "/api/v1/" + path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(body, &struct{ Data any }{data}))
}

// series counts the results of a query.
func (p prometheus) series(t *testing.T, query string) int {
	var data struct{ Result []any }
	p.get(t, "query?query="+url.QueryEscape(query), &data)
	return len(data.Result)
}

// firing returns the summaries of the alerts that fire, by their names.
func (p prometheus) firing(t *testing.T) map[string]string {
	var data struct {
		Alerts []struct {
			State               string
			Labels, Annotations map[string]string
		}
	}
	p.get(t, "alerts", &data)
	summaries := map[string]string{}
	for _, a := range data.Alerts {
		if a.State == "firing" {
			summaries[a.Labels["alertname"]] = a.Annotations["summary"]
		}
	}
	return summaries
}
