//go:build apps

package apps

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// Stored externally and uncompressed, a value of some KiB is TOASTed.
const shopSchema = `
CREATE TABLE items (id int PRIMARY KEY, name text, qty smallint, price numeric(12,2), exact numeric, ratio float8, ok bool,
  born date, seen timestamp, seen_ms timestamp(3), paid timestamptz, ref uuid, old text, body text, blob bytea, tags text[]);
CREATE TABLE lines (order_id bigint, line text, n int, body text, PRIMARY KEY (order_id, line));
CREATE TABLE pages (id int PRIMARY KEY, n int, body text);
CREATE TABLE scratch (id int PRIMARY KEY);
ALTER TABLE items ALTER body SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL;
ALTER TABLE lines ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY FULL;
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
INSERT INTO scratch VALUES (1);`

// shopTables has the partitions of each table's topic. Keys change in items,
// whose one partition keeps that in order, and in lines, whose events are whole.
var shopTables = map[string]int{"items": 1, "lines": 3, "pages": 3}

func TestTablesEqualPostgresThroughDebezium(t *testing.T) {
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	db := &shop{postgres: startPostgres(t), Rand: rand.New(rand.NewPCG(5, 5)), cluster: cluster}
	db.run(shopSchema)
	db.change(150, 0).await() // for the initial snapshot

	for table, partitions := range shopTables {
		configs := h.Configs{"tarn.table.mode": "json", "tarn.table.write": "debezium", "tarn.table.freshness.ms": "1000"}
		if table == "pages" {
			configs.With("tarn.table.partition.by", "bucket(2, id)")
		}
		h.CreateTopic(t, cluster, "typed.public."+table, partitions, configs)
		if table == "items" {
			configs.With("tarn.table.columns", "id long, price decimal(12,2), ratio double, born date, seen timestamp, paid timestamptz, ref uuid, blob binary")
		}
		h.CreateTopic(t, cluster, "plain.public."+table, partitions, configs)
	}

	connect := db.startConnect()
	db.compare("python", "pyiceberg", "read")

	db.change(500, 10).await()
	writes := db.change(500, 10)
	writes.WaitFor("halfway")
	cluster.Owner("typed.public.items", 0).Kill()
	writes.await()

	db.run(`ALTER TABLE items ADD note text, DROP old, ALTER qty TYPE bigint, ALTER id TYPE bigint; TRUNCATE scratch;
		UPDATE items SET note = 'added', qty = 5000000000 WHERE id % 3 = 0`)
	db.change(300, 10).await()
	db.compare("python", "pyiceberg", "read")

	// Keys and unchanged values must then be found in files that Tarn did not write.
	db.compare("spark", "spark", "rewrite")
	db.change(300, 10).await()
	db.compare("python", "pyiceberg", "read")
	db.compare("spark", "spark", "read")
	require.True(t, connect.Running())

	for table := range shopTables {
		require.Empty(t, h.ReadTable(t, cluster, "tarn.typed_public_"+table+"_dlq"))
		require.Empty(t, h.ReadTable(t, cluster, "tarn.plain_public_"+table+"_dlq"))
	}
	require.Contains(t, h.WaitRows(t, cluster, "tarn.typed_public_scratch_dlq", 1)[0].Columns["error"], "TRUNCATE")

	items, err := h.LoadTable(cluster, "tarn.typed_public_items")
	require.NoError(t, err)
	for name, want := range map[string]string{
		"id": "long", "qty": "long", "price": "decimal(12, 2)", "exact": "string", "born": "date", "seen": "timestamp",
		"seen_ms": "timestamp", "paid": "timestamptz", "ref": "uuid", "blob": "binary", "note": "string",
	} {
		field, _ := items.Schema().FindFieldByName(name)
		require.Equal(t, want, fmt.Sprint(field.Type), name)
	}
	var placeholders int
	for _, r := range h.ReadTopic(t, cluster, "plain.public.items")[0] {
		placeholders += strings.Count(string(r.Value), "__debezium_unavailable_value")
	}
	require.NotZero(t, placeholders, "no update left a value out")
}

// shop is a database under random changes, and the cluster that follows it.
type shop struct {
	*postgres
	*rand.Rand
	cluster *h.Cluster
}

// startConnect runs one connector whose JSON has the schema envelope, and one whose JSON has none.
func (db *shop) startConnect() *h.Process {
	t, rest := db.t, "http://"+h.FreeAddr(db.t)
	connector := func(name string, schemas bool, more ...string) string {
		return properties(t, append(more,
			"name="+name, "topic.prefix="+name, "slot.name="+name, "publication.name="+name,
			"connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput",
			"database.hostname="+db.host, "database.port="+db.port, "database.user=postgres", "database.dbname=postgres",
			"key.converter=org.apache.kafka.connect.json.JsonConverter", fmt.Sprint("key.converter.schemas.enable=", schemas),
			"value.converter=org.apache.kafka.connect.json.JsonConverter", fmt.Sprint("value.converter.schemas.enable=", schemas),
		)...)
	}
	return h.Serve(t, "Kafka Connect", h.Java(t, []string{"kafka"}, "org.apache.kafka.connect.cli.ConnectStandalone",
		properties(t,
			"bootstrap.servers="+h.Bootstrap(db.cluster),
			"listeners="+rest,
			"offset.storage.file.filename="+filepath.Join(t.TempDir(), "offsets"),
			"key.converter=org.apache.kafka.connect.json.JsonConverter",
			"value.converter=org.apache.kafka.connect.json.JsonConverter",
			"producer.enable.idempotence=true",
			"plugin.path="+h.Peer(t, "debezium"),
			"plugin.discovery=service_load",
		),
		connector("typed", true, "skipped.operations=none",
			"topic.creation.default.partitions=1", "topic.creation.default.replication.factor=-1",
			"topic.creation.default.tarn.table.mode=json", "topic.creation.default.tarn.table.write=debezium",
			"topic.creation.default.tarn.table.freshness.ms=1000"),
		connector("plain", false, "table.exclude.list=public.scratch", "column.exclude.list=public.items.exact,public.items.seen_ms"),
	), func() error {
		_, err := h.Get(rest + "/health")
		return err
	})
}

type script struct {
	*h.Process
	t *testing.T
}

func (s script) await() { require.Zero(s.t, s.Wait()) }

// change starts n random statements, some milliseconds apart.
func (db *shop) change(n, pauseMs int) script {
	var sql strings.Builder
	for i := range n {
		if i == n/2 {
			sql.WriteString("\\echo halfway\n")
		}
		fmt.Fprintf(&sql, "%s; DO $$BEGIN PERFORM pg_sleep(%d / 1000.0); END$$;\n", db.statement(), pauseMs)
	}
	path := filepath.Join(db.t.TempDir(), "changes.sql")
	require.NoError(db.t, os.WriteFile(path, []byte(sql.String()), 0o644))
	return script{h.Spawn(db.t, "psql", db.psql("--quiet", "--set=ON_ERROR_STOP=1", "--file", path)), db.t}
}

func (db *shop) psql(args ...string) h.Command {
	return h.Command{
		Path: h.Peer(db.t, "postgres", "bin", "psql"),
		Args: append([]string{"--no-psqlrc", "--host", db.host, "--port", db.port, "--username=postgres"}, args...),
	}
}

func (db *shop) statement() string {
	id, to, n := db.IntN(60), db.IntN(60), db.IntN(20_000)-10_000
	long := fmt.Sprintf("repeat(md5('%d'), 100)", n)
	moment := fmt.Sprintf("timestamp '1975-01-01' + interval '1 day 1.000007 seconds' * %d", n)
	line := fmt.Sprintf("order_id = %d AND line = 'é%d'", id/3, id%3)
	statements := []string{
		fmt.Sprintf(`INSERT INTO items (id, name, qty, price, exact, ratio, ok, born, seen, seen_ms, paid, ref, body, blob, tags)
			VALUES (%d, 'item "%[2]d"', %[2]d, %[2]d / 100.0, %[2]d / 7.0, %[2]d / 3.0, %[2]d > 0, %[3]s, %[3]s, %[3]s, %[3]s,
			md5('%[2]d')::uuid, %[4]s, %[4]s::bytea, ARRAY[%[4]s, 'x']) ON CONFLICT DO NOTHING`, id, n, moment, long),
		fmt.Sprintf("INSERT INTO lines VALUES (%d, 'é%d', %d, %s) ON CONFLICT DO NOTHING", id/3, id%3, n, long),
		fmt.Sprintf("INSERT INTO pages VALUES (%d, %d, %s) ON CONFLICT (id) DO UPDATE SET body = excluded.body", id, n, long),

		fmt.Sprintf("UPDATE items SET qty = %d, price = NULLIF(price + 1.01, 3) WHERE id BETWEEN %d AND %[2]d + 3", n, id),
		fmt.Sprintf("UPDATE items SET body = %s, name = NULL, seen = %s WHERE id = %d", long, moment, id),
		fmt.Sprintf("UPDATE items SET blob = NULL, tags = ARRAY['short'] WHERE id = %d", id),
		fmt.Sprintf("UPDATE items SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM items WHERE id = %[1]d)", to, id),
		fmt.Sprintf("UPDATE lines SET n = %d WHERE order_id = %d", n, id/3),
		fmt.Sprintf("UPDATE lines SET order_id = %d WHERE %s AND NOT EXISTS (SELECT FROM lines WHERE order_id = %[1]d AND line = 'é%[3]d')", to/3, line, id%3),
		fmt.Sprintf("UPDATE pages SET n = %d WHERE id BETWEEN %d AND %[2]d + 3", n, id),

		fmt.Sprintf("DELETE FROM items WHERE id = %d", id),
		"DELETE FROM lines WHERE " + line,
		fmt.Sprintf("BEGIN; DELETE FROM pages WHERE id = %d; COMMIT; BEGIN; DELETE FROM pages; ROLLBACK", id),
	}
	const inserts = 3
	if db.IntN(4) == 0 {
		return statements[db.IntN(inserts)]
	}
	return statements[db.IntN(len(statements))]
}

// compare has an engine wait until each table equals PostgreSQL's.
func (db *shop) compare(peer, engine, step string) {
	t, dir := db.t, db.t.TempDir()
	for table := range shopTables {
		rows := h.Run(t, db.psql("--tuples-only", "--no-align", "--command", "SELECT json_agg(t) FROM "+table+" t"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, table+".json"), []byte(rows), 0o644))
	}
	p := h.Spawn(t, engine, h.Command{
		Path: h.Peer(t, peer, "bin", "python"),
		Args: []string{"-u", h.Script(t, "testdata/compare_tables.py"), engine, step, h.CatalogURL(db.cluster), dir, h.Peer(t, "spark", "lib")},
		Env:  []string{"TZ=UTC"},
	})
	for i := range 2 * len(shopTables) { // so that the harness's patience is for each table, not for all
		p.WaitFor(fmt.Sprintf("table %d is equal", i))
	}
	require.Zero(t, p.Wait())
	t.Log(p.Log())
}
