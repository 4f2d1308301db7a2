package integration

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func alterTable(t *testing.T, tarn h.Tarn, topic string, configs h.Configs) error {
	t.Helper()
	var changes []kadm.AlterConfig
	for key, value := range configs {
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	replies, err := h.Admin(t, tarn).AlterTopicConfigs(h.Context(t), changes, topic)
	require.NoError(t, err)
	if replies[0].Err != nil {
		return fmt.Errorf("%w: %s", replies[0].Err, replies[0].ErrMessage)
	}
	return nil
}

// produceNumbered sends the values "from" to "to-1" to partition 0.
func produceNumbered(t *testing.T, tarn h.Tarn, topic string, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: topic, Value: fmt.Append(nil, i)})
	}
	h.Produce(t, tarn, records)
}

func requireNumberedRows(t *testing.T, tarn h.Tarn, table string, n int) {
	t.Helper()
	rows := h.WaitRows(t, tarn, table, n)
	require.Len(t, rows, n)
	for i, row := range rows {
		require.Equal(t, fmt.Sprint(i), string(row.Value))
	}
}

func requireNumberedRecords(t *testing.T, tarn h.Tarn, topic string, n int) {
	t.Helper()
	records := h.ReadTopic(t, tarn, topic)[0]
	require.Len(t, records, n)
	for i, record := range records {
		require.Equal(t, fmt.Sprint(i), string(record.Value))
	}
}

func TestTableFollowsItsTopicThroughEveryChange(t *testing.T) {
	t.Parallel()
	n := h.Dev(t, "--gc-grace=1s")
	h.CreateTopic(t, n, "life", 1, nil)
	produceNumbered(t, n, "life", 0, 100)

	t.Log("turned on, it is backfilled")
	require.NoError(t, alterTable(t, n, "life", h.RawTable().With("tarn.table.hot.ms", "0")))
	requireNumberedRows(t, n, "tarn.life", 100)

	t.Log("turned off and on, it misses nothing")
	require.NoError(t, alterTable(t, n, "life", h.Configs{"tarn.table.mode": "off"}))
	produceNumbered(t, n, "life", 100, 200)
	n.Restart()
	requireNumberedRecords(t, n, "life", 200)
	requireNumberedRows(t, n, "tarn.life", 100)
	require.NoError(t, alterTable(t, n, "life", h.Configs{"tarn.table.mode": "raw"}))
	requireNumberedRows(t, n, "tarn.life", 200)

	t.Log("under a new name, it starts over")
	require.NoError(t, alterTable(t, n, "life", h.Configs{"tarn.table.name": "archive.life"}))
	produceNumbered(t, n, "life", 200, 300)
	requireNumberedRows(t, n, "archive.life", 300)
	requireNumberedRecords(t, n, "life", 300)
	require.Equal(t, http.StatusForbidden, dropTable(t, n, "life"))

	t.Log("deleted, the topic first gives the table everything")
	require.NoError(t, alterTable(t, n, "life", h.Configs{"tarn.table.freshness.ms": "3600000"}))
	produceNumbered(t, n, "life", 300, 400)
	_, err := h.Admin(t, n).DeleteTopic(h.Context(t), "life")
	require.NoError(t, err)
	requireNumberedRows(t, n, "archive.life", 400)

	t.Log("made again, the topic is refused until the old table is dropped")
	reply, err := h.Admin(t, n).CreateTopic(h.Context(t), 1, -1, map[string]*string{"tarn.table.mode": new("raw")}, "life")
	require.Error(t, err)
	require.Contains(t, reply.ErrMessage, "tarn.life")
	h.Eventually(t, "the table to be dropped", func() error {
		if status := dropTable(t, n, "life"); status != http.StatusNoContent {
			return errors.New(http.StatusText(status))
		}
		return nil
	})
	h.CreateTopic(t, n, "life", 1, h.RawTable())
	produceNumbered(t, n, "life", 0, 10)
	requireNumberedRows(t, n, "tarn.life", 10)
}

func dropTable(t *testing.T, tarn h.Tarn, name string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(h.Context(t), http.MethodDelete, h.CatalogURL(tarn)+"/v1/namespaces/tarn/tables/"+name, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestTableSurvivesTheDeathOfEachWorker(t *testing.T) {
	t.Parallel()
	c := h.StartCluster(t, h.ClusterConfig{Brokers: 1, Flags: []string{"--table-worker=false", "--gc-grace=1s"}})
	first, second := c.NewWorker("--gc-grace=1s"), c.NewWorker("--gc-grace=1s")
	first.Start()
	second.Start()
	// With this many partitions, the odds that one worker gets them all are 1 in 2^31.
	h.CreateTopic(t, c, "shared", 32, h.RawTable().With("tarn.table.hot.ms", "0"))
	load := h.StartLoad(t, c, "shared", h.LoadConfig{Rate: 200})
	grows := func(worker *h.Node, metric string) {
		before := worker.Metrics().Sum(metric)
		worker.Eventually(metric+" to grow", func() error {
			if worker.Metrics().Sum(metric) == before {
				return errors.New("it has not")
			}
			return nil
		})
	}
	grows(first, "tarn_table_rounds_total")
	grows(second, "tarn_table_rounds_total")

	first.Kill()
	grows(second, "tarn_table_commits_total")
	second.Pause()
	first.Start()
	grows(first, "tarn_table_commits_total")
	second.Resume()
	grows(second, "tarn_table_rounds_total")
	second.Kill()

	load.CheckTable(c, "tarn.shared")
	load.CheckTopic()
}

func TestBadRecordsAreDeadLettersOrRejected(t *testing.T) {
	t.Parallel()
	n := h.Dev(t, "--gc-grace=1s")
	h.CreateTopic(t, n, "events", 1, h.RawTable().With("tarn.table.mode", "json").With("tarn.table.hot.ms", "0"))
	values := []string{`{"n": 1}`, `{"n": `, `{"n": 3, "new": true}`}
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: "events", Value: []byte(value)})
	}
	h.Produce(t, n, records)

	dead := h.WaitRows(t, n, "tarn.events_dlq", 1)
	require.Len(t, dead, 1)
	require.Equal(t, values[1], string(dead[0].Value))
	require.Contains(t, dead[0].Columns["error"], "JSON")
	require.Len(t, h.WaitRows(t, n, "tarn.events", 2), 2)

	require.ErrorContains(t, alterTable(t, n, "events", h.Configs{"tarn.table.mode": "raw"}), "tarn.table.name")
	require.NoError(t, alterTable(t, n, "events", h.Configs{"tarn.table.invalid": " Reject "}))
	client := h.Client(t, n, kgo.DefaultProduceTopic("events"))
	require.ErrorIs(t, client.ProduceSync(h.Context(t), kgo.StringRecord("not JSON")).FirstErr(), kerr.InvalidRecord)
	values = append(values, `{"n": 4}`)
	require.NoError(t, client.ProduceSync(h.Context(t), kgo.StringRecord(values[3])).FirstErr())
	require.Len(t, h.WaitRows(t, n, "tarn.events", 3), 3)
	require.Len(t, h.ReadTable(t, n, "tarn.events_dlq"), 1)

	n.Eventually("the segments to go", func() error {
		if left := len(n.Bucket().Objects("segments/")); left > 0 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
	n.Restart()
	var read []string
	for _, record := range h.ReadTopic(t, n, "events")[0] {
		read = append(read, string(record.Value))
	}
	require.Equal(t, values, read)
}

func TestDemoFillsATypedTable(t *testing.T) {
	t.Parallel()
	n := h.Dev(t, "--demo=true", "--table-freshness=1s")
	n.WaitFor("table tarn.orders has ")
	rows := h.WaitRows(t, n, "tarn.orders", 1)
	for _, column := range []string{"id", "placed_at", "customer", "product", "quantity", "total"} {
		require.NotNil(t, rows[0].Columns[column], column)
	}
}
