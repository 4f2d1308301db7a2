package integration

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/api"
)

// throttles counts the replies that ask a client to pause.
type throttles struct{ atomic.Int64 }

func (c *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { c.Add(1) }

// The broker runs no worker, so all that it says of the table it has from etcd.
func TestStatusNamesTheCauseOfAStall(t *testing.T) {
	t.Parallel()
	const token = "sesame-0pen"
	bucket := h.FolderBucket(t)
	catalog := h.NewHTTPProxy(t, h.Dev(t).URL())
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(token), 0o600))
	flags := []string{"--catalog=" + catalog.URL + "/iceberg", "--catalog-token-file=" + tokenFile}
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 1, Bucket: bucket, Flags: append(flags, "--table-worker=false")})
	broker := cluster.Brokers[0]
	p := newPatient(t, cluster, "orders", 2, h.Configs{"tarn.table.max.lag.ms": "3000"})
	const table = "table=tarn.orders"

	h.Produce(t, cluster, p.numbered(5))
	s := reportOf[api.TableStatus](p, 0, "status")
	require.Equal(t, api.TableStalled, s.State)
	require.Contains(t, s.Stalls[0].Reason, "no table worker")
	require.EqualValues(t, 5, s.Partitions[0].LogEnd)
	require.EqualValues(t, 1, broker.Metrics().Sum("tarn_table_stalled", table))

	worker := cluster.NewWorker(flags...)
	worker.Start()
	p.land(&kgo.Record{Partition: 1, Value: []byte("garbage")})
	s = p.awaitStatus("the table to be well", func(s *api.TableStatus) bool { return s.State == api.TableOK })
	require.Equal(t, []int64{0, 5, 1}, []int64{s.LagOffsets, s.Contents.Rows, s.DeadLetters.Rows})
	require.Equal(t, s.StreamTime, s.TableTime)
	require.Zero(t, broker.Metrics().Sum("tarn_table_rows"), "only the committer reports")

	catalog.Inject(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_ = json.NewEncoder(w).Encode(map[string]any{"error": map[string]any{"code": 503, "message": "out to lunch, " + r.Header.Get("Authorization")}})
	})
	require.Contains(t, reportOf[api.TableStatus](p, 0, "status").Stalls[0].Reason, "out to lunch", "even of an idle table")
	h.Produce(t, cluster, p.numbered(5))
	s = p.awaitStatus("the stall", func(s *api.TableStatus) bool { return s.State == api.TableStalled && s.Throttled })
	require.Equal(t, []int64{5, 5, 1}, []int64{s.LagOffsets, s.Contents.Rows, s.DeadLetters.Rows})
	require.Equal(t, api.TablePartition{LogEnd: 10, TableEnd: 5, LagMs: s.LagMs}, s.Partitions[0])
	writes := worker.Metrics().Sum("tarn_etcd_writes_total", "kind=round")
	text, _ := p.run(0, "status")
	require.Contains(t, text, "out to lunch")
	require.NotContains(t, text, token)
	_, said := p.run(1, "verify")
	require.Contains(t, said, "out to lunch")
	require.NotContains(t, said, token)

	var paused throttles
	producer := h.Client(t, cluster, kgo.WithHooks(&paused), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	h.Eventually(t, "a throttle", func() error {
		require.NoError(t, producer.ProduceSync(h.Context(t), p.numbered(1)...).FirstErr())
		return h.AtLeast(paused.Load(), 1)
	})
	m := worker.Metrics()
	require.Greater(t, m.Sum("tarn_table_lag_seconds", table), 3.0)
	require.Positive(t, m.Sum("tarn_table_failed_commits_total", table))
	for name, want := range map[string]float64{
		"tarn_table_stalled": 1, "tarn_table_throttled": 1, "tarn_table_rows": 5, "tarn_table_files": 1,
		"tarn_table_dead_letters": 1, "tarn_table_dead_letters_total": 1, "tarn_table_freshness_seconds": 1,
	} {
		require.Equal(t, want, m.Sum(name, table), name)
	}
	require.LessOrEqual(t, m.Sum("tarn_etcd_writes_total", "kind=round"), writes+6, "a stall is written once for each step")

	catalog.Up()
	p.catchUp()
	p.awaitStatus("the stall to clear", func(s *api.TableStatus) bool { return s.State == api.TableOK && len(s.Stalls) == 0 })
	h.Eventually(t, "the throttle to end", func() error {
		before := paused.Load()
		require.NoError(t, producer.ProduceSync(h.Context(t), p.numbered(1)...).FirstErr())
		return h.AtMost(paused.Load(), before)
	})
	p.rebuild("--from=0", "--to=4")
	p.verify(0)
}
