//go:build apps

package apps

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestConnectRunsDebeziumExactlyOnce(t *testing.T) {
	s, db, rest := startStage(t), startPostgres(t), "http://"+h.FreeAddr(t)
	db.run("CREATE TABLE numbers (n int PRIMARY KEY); INSERT INTO numbers VALUES (0)") // a row for the snapshot
	replicas := fmt.Sprint(len(s.Seeds()))
	worker := h.Serve(t, "Kafka Connect", h.Java(t, []string{"kafka"}, "org.apache.kafka.connect.cli.ConnectDistributed", properties(t,
		"bootstrap.servers="+h.Bootstrap(s),
		"listeners="+rest,
		"group.id=connect",
		"config.storage.topic=connect-configs", "config.storage.replication.factor="+replicas,
		"offset.storage.topic=connect-offsets", "offset.storage.replication.factor="+replicas,
		"status.storage.topic=connect-status", "status.storage.replication.factor="+replicas,
		"key.converter=org.apache.kafka.connect.json.JsonConverter",
		"value.converter=org.apache.kafka.connect.json.JsonConverter",
		"exactly.once.source.support=enabled",
		"plugin.path="+h.Peer(t, "debezium"),
		"plugin.discovery=service_load",
		"scheduled.rebalance.max.delay.ms=0",
	)), func() error {
		_, err := h.Get(rest + "/health")
		return err
	})

	// The connector is registered once: the second worker finds it in the config topic.
	put(t, rest+"/connectors/db/config", map[string]string{
		"connector.class":      "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":          "pgoutput",
		"database.hostname":    db.host,
		"database.port":        db.port,
		"database.user":        "postgres",
		"database.dbname":      "postgres",
		"topic.prefix":         "db",
		"exactly.once.support": "required",

		"topic.creation.default.partitions":         fmt.Sprint(partitions),
		"topic.creation.default.replication.factor": replicas,
	})
	const topic = "db.public.numbers"
	rows := follow(t, s, topic, worker)
	rows.number = func(r *kgo.Record) int {
		var change struct {
			Payload struct{ After struct{ N int } }
		}
		require.NoError(t, json.Unmarshal(r.Value, &change))
		return change.Payload.After.N
	}
	rows.await(1)
	s.perform(worker, topic, func(from, to int) {
		db.run(fmt.Sprintf("INSERT INTO numbers SELECT generate_series(%d, %d)", max(from, 1), to-1))
	}, rows.await)
	rows.requireExactlyOnce()

	status, err := h.Get(rest + "/connectors/db/status")
	require.NoError(t, err)
	require.Equal(t, 2, bytes.Count(status, []byte(`"RUNNING"`)), "the connector and its task: %s", status)
}

func properties(t *testing.T, lines ...string) string {
	path := filepath.Join(t.TempDir(), "properties")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644))
	return path
}

func put(t *testing.T, url string, value any) {
	body, err := json.Marshal(value)
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(h.Context(t), http.MethodPut, url, bytes.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	require.Equal(t, http.StatusCreated, resp.StatusCode, "%s", reply)
}

type postgres struct {
	t          *testing.T
	host, port string
}

func startPostgres(t *testing.T) *postgres {
	db := &postgres{t: t}
	db.host, db.port, _ = net.SplitHostPort(h.FreeAddr(t))

	// PostgreSQL refuses to be root, and another user cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "postgres")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var asUser []string
	if os.Geteuid() == 0 {
		const nobody = 65534
		require.NoError(t, os.Chown(dir, nobody, nobody))
		asUser = []string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", "--pdeathsig=keep"}
	}
	command := func(program string, args ...string) h.Command {
		all := slices.Concat(asUser, []string{h.Peer(t, "postgres", "bin", program)}, args)
		return h.Command{Path: all[0], Args: all[1:], Dir: dir}
	}

	h.Run(t, command("initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"))
	server := h.Serve(t, "PostgreSQL", command("postgres", "-D", "data", "-h", db.host, "-p", db.port, "-k", "", "--wal_level=logical"),
		func() error {
			return exec.Command(h.Peer(t, "postgres", "bin", "pg_isready"), "-h", db.host, "-p", db.port, "-U", "postgres").Run()
		})
	t.Cleanup(func() {
		server.Signal(syscall.SIGQUIT) // unlike a kill, this frees its shared memory
		server.Wait()
	})
	return db
}

func (db *postgres) run(sql string) {
	h.Run(db.t, h.Command{
		Path: h.Peer(db.t, "postgres", "bin", "psql"),
		Args: []string{"--no-psqlrc", "--host", db.host, "--port", db.port, "--username=postgres", "--command", sql},
	})
}
