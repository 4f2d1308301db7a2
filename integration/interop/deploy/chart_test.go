//go:build interop

package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tarn/tarn/integration/internal/harness"
)

// Each set of values is an upgrade from the one before, and the last is to another version.
func TestKubernetesAcceptsTheChartAndItsUpgrades(t *testing.T) {
	t.Parallel()
	server := startAPIServer(t)
	eks := "--values=" + chartFile(t, "examples", "eks.yaml")
	for _, flags := range [][]string{
		{values(t, "least")},
		{values(t, "most")},
		{values(t, "outside")},
		{"--values=" + chartFile(t, "examples", "evaluation.yaml")},
		{eks, "--set=wal.storage.storageClass=,etcd.storage.storageClass="},
	} {
		t.Run(filepath.Base(flags[0]), func(t *testing.T) {
			harness.Run(t, helm(t, append([]string{"lint", "--strict", chartFile(t)}, flags...)...))
			rendered := render(t, flags...)
			require.Equal(t, rendered, render(t, flags...))
			server.upgrade(t, rendered)
			for _, m := range parse(t, rendered) {
				for _, c := range m.containers() {
					requireRunnable(t, c)
				}
			}
		})
	}

	t.Run("packaged, at another version", func(t *testing.T) {
		dist := t.TempDir()
		harness.Run(t, harness.Command{Path: harness.Build(t, "./internal/dist"), Args: []string{"chart", dist, "v1.2.3-4-gabcdef0"}, Dir: harness.Root(t)})
		rendered := harness.Run(t, helm(t, "template", "tarn", filepath.Join(dist, "tarn-1.2.3-4-gabcdef0.tgz"), values(t, "least")))
		require.Contains(t, rendered, `image: "tarn:v1.2.3-4-gabcdef0"`)
		server.upgrade(t, rendered)
	})

	t.Run("the longest name that Helm allows", func(t *testing.T) {
		rendered := harness.Run(t, helm(t, "template", "1.0-"+strings.Repeat("x", 49), chartFile(t), eks))
		server.upgrade(t, rendered)
		for _, m := range parse(t, rendered) {
			if m.Kind == "StatefulSet" {
				require.LessOrEqual(t, len(m.Metadata.Name+"-0123456789"), 63, "its pods' revision label")
			}
		}
	})
}

var (
	variable   = regexp.MustCompile(`\$\(\w+\)`)
	secretPath = regexp.MustCompile(`/secrets/[\w-]+`)
)

// requireRunnable checks that tarn knows a container's command and flags, and
// that each Secret which they name is mounted so that it follows changes.
func requireRunnable(t *testing.T, c container) {
	var mounted, defined, args []string
	for _, mount := range c.Mounts {
		require.Empty(t, mount.SubPath)
		mounted = append(mounted, mount.MountPath)
	}
	for _, env := range c.Env {
		require.Subset(t, mounted, secretPath.FindAllString(env.Value, -1))
		defined = append(defined, "$("+env.Name+")")
	}
	for _, arg := range c.Args {
		require.Subset(t, mounted, secretPath.FindAllString(arg, -1))
		require.Subset(t, defined, variable.FindAllString(arg, -1))
		args = append(args, variable.ReplaceAllString(arg, "1"))
	}
	help := harness.Run(t, harness.Command{Path: harness.Binary(t), Args: append(args, "--help")})
	require.Contains(t, help, "\n  tarn "+args[0]+" ")
}

func TestChartGivesWhatValuesAskFor(t *testing.T) {
	t.Parallel()
	least, most, outside := parse(t, render(t, values(t, "least"))), parse(t, render(t, values(t, "most"))), parse(t, render(t, values(t, "outside")))
	args := func(m manifest) []string { return m.containers()[0].Args }

	t.Run("by default", func(t *testing.T) {
		broker := least["StatefulSet/tarn-broker"]
		require.Empty(t, broker.Spec.Claims)
		require.Subset(t, args(broker), []string{
			"--advertise=$(POD_NAME).tarn-broker.streams.svc.cluster.local:9092", "--memory=$(MEMORY_LIMIT)", "--s3-credentials=iam", "--table-worker=true",
		})
		for _, part := range []string{"tarn-wal", "tarn-etcd"} {
			require.Equal(t, 3, *least["StatefulSet/"+part].Spec.Replicas)
			require.Len(t, least["StatefulSet/"+part].Spec.Claims, 1)
			require.Contains(t, least, "PodDisruptionBudget/"+part)
			require.Contains(t, least, "NetworkPolicy/"+part)
		}
	})

	t.Run("a tag of digits stays digits", func(t *testing.T) {
		require.Contains(t, render(t, values(t, "least"), "--set-json=image.tag=20301231"), `image: "tarn:20301231"`)
	})

	t.Run("values reach flags as they were written", func(t *testing.T) {
		shared := []string{"--superuser=o'brien: #1", "--catalog-warehouse=yes", "--gc-grace=10m", "--catalog-header=A=1", "--catalog-header=B=2", "--sasl=true"}
		require.Subset(t, args(most["Deployment/tarn-tables"]), shared)
		broker := args(most["StatefulSet/tarn-broker"])
		require.Subset(t, broker, append(shared, "--auto-create-topics=false", "--flush-bytes=16000000", "--log-level=debug", "--table-worker=false"))
		require.NotContains(t, broker, "--log-level=info")
	})

	t.Run("an autoscaler alone sets replicas, and each broker that it may start has an address", func(t *testing.T) {
		require.Nil(t, most["StatefulSet/tarn-broker"].Spec.Replicas)
		require.Nil(t, outside["StatefulSet/tarn-broker"].Spec.Replicas)
		require.Equal(t, 31090+11, most["Service/tarn-external-11"].Spec.Ports[0].NodePort)
		require.NotContains(t, most, "Service/tarn-external-12")
	})

	t.Run("the WAL and etcd get no Secret but their own", func(t *testing.T) {
		for _, part := range []string{"StatefulSet/tarn-wal", "StatefulSet/tarn-etcd"} {
			var paths []string
			for _, mount := range most[part].containers()[0].Mounts {
				paths = append(paths, mount.MountPath)
			}
			require.ElementsMatch(t, []string{"/data", "/secrets/internal"}, paths)
		}
	})

	t.Run("what is outside is not bundled", func(t *testing.T) {
		for name := range outside {
			require.NotRegexp(t, "wal|etcd|ServiceAccount|NetworkPolicy", name)
		}
		require.Subset(t, args(outside["StatefulSet/tarn-broker"]), []string{"--wal=off", "--etcd=a:2379,b:2379", "--s3-credentials=env"})
	})

	t.Run("alerts are for this release alone", func(t *testing.T) {
		rules, err := yaml.Marshal(map[string]any{"groups": most["PrometheusRule/tarn"].Spec.Groups})
		require.NoError(t, err)
		file := writeFile(t, "rules.yaml", string(rules))
		harness.Run(t, promtool(t, "check", "rules", file))
		kept := readAlerts(t, file)
		require.Len(t, kept, len(readAlerts(t, chartFile(t, "files", "alerts.yaml")))-1)
		for _, alert := range kept {
			require.NotEqual(t, "TarnProduceSlow", alert.Alert)
			for _, s := range selectors(t, alert.Expr) {
				require.Contains(t, s, `job="tarn", namespace="streams"`)
			}
		}
		require.True(t, json.Valid([]byte(most["ConfigMap/tarn-dashboard"].Data["tarn.json"])))
	})
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	t.Parallel()
	for set, cause := range map[string]string{
		"bucket.url=":                           "set bucket.url",
		"bucket.url=file:///data":               "/bucket/url",
		"bucket.credentialsFileKey=credentials": "needs bucket.existingSecret",
		"auth.disabled=false":                   "auth.disabled=true",
		"auth.existingSecret=admin":             "contradicts",
		"auth.clientCASecret=clients":           "needs auth.existingSecret and tls.existingSecret",
		"brokers.replicas=3":                    "'brokers' not allowed",
		"broker.resources.limits=null":          "'limits'",
		"broker.autoscaling.minReplicas=9":      "above maxReplicas",
		"wal.replicas=2":                        "/wal/replicas",
		"wal.capacity=4Gi":                      "at most 90% of wal.storage.size",
		"etcd.outside.tlsSecret=tls":            "needs endpoints",
		"catalog.clientID=tarn":                 "needs catalog.existingSecret",

		"external.enabled=true,external.host=kafka.example.com":          "a name of its own",
		"evaluation.enabled=true,tableWorkers.replicas=1":                "runs one pod",
		"monitoring.rules.enabled=true,monitoring.rules.disabled={Typo}": "no alert Typo",
	} {
		c := helm(t, "template", "tarn", chartFile(t), values(t, "least"), "--set="+set)
		cmd := exec.Command(c.Path, c.Args...)
		cmd.Env = slices.Concat(os.Environ(), c.Env)
		out, err := cmd.CombinedOutput()
		require.Error(t, err, set)
		require.Contains(t, string(out), cause, set)
	}
}
