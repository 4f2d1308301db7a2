//go:build apps

package apps

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/engines"
	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestTrinoReadsTypedTables(t *testing.T) {
	tarn := h.DevOn(t, h.MinIO(t))
	tables := engines.Fill(t, tarn)
	tables.Check(t, "python", "Trino", startTrino(t, tarn))
}

// startTrino returns the URL of a Trino whose catalog "lake" is Tarn's.
func startTrino(t *testing.T, tarn h.Tarn) string {
	addr, dir, home := h.FreeAddr(t), t.TempDir(), h.Peer(t, "trino", "opt", "trino-server")
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	for name, lines := range map[string][]string{
		"etc/config.properties": {
			"node.environment=test", "node.bind-ip=" + host, "node.internal-address=" + host,
			"http-server.http.port=" + port, "http-server.log.enabled=false", "discovery.uri=http://" + addr,
		},
		"etc/log.properties": {"io.trino=WARN", "org.apache.iceberg=WARN"},
		"etc/catalog/lake.properties": {
			"connector.name=iceberg", "iceberg.catalog.type=rest", "iceberg.rest-catalog.uri=" + h.CatalogURL(tarn),
			"fs.native-s3.enabled=true", "s3.endpoint=" + tarn.Bucket().Endpoint, "s3.path-style-access=true",
			"s3.region=" + h.Region, "s3.aws-access-key=" + h.AccessKey, "s3.aws-secret-key=" + h.SecretKey,
		},
	} {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	}
	// Loading every plugin would take minutes.
	require.NoError(t, os.Mkdir(filepath.Join(dir, "plugin"), 0o700))
	require.NoError(t, os.Symlink(filepath.Join(home, "plugin", "iceberg"), filepath.Join(dir, "plugin", "iceberg")))

	h.Serve(t, "Trino", h.Command{
		Path: h.Peer(t, "trino", "bin", "java"),
		Args: []string{
			"-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-Djdk.attach.allowAttachSelf=true",
			"-Duser.timezone=UTC", "-Dconfig=etc/config.properties", "-Dlog.levels-file=etc/log.properties",
			"-cp", filepath.Join(home, "lib", "*"), "io.trino.server.TrinoServer",
		},
		Dir: dir,
	}, func() error {
		info, err := h.Get("http://" + addr + "/v1/info")
		if err == nil && !strings.Contains(string(info), `"starting":false`) {
			return fmt.Errorf("it says %s", info)
		}
		return err
	})
	return "http://" + addr
}
