package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestTypedTableWaitsForAnOutsideRegistryAndOutlivesItsSchema(t *testing.T) {
	t.Parallel()
	// The outside registry is another cluster's: written through one broker, read through the other.
	outside := h.StartCluster(t, h.ClusterConfig{Brokers: 2})
	registry, err := sr.NewClient(sr.URLs(outside.Brokers[0].URL()))
	require.NoError(t, err)
	id, err := registry.RegisterSchema(h.Context(t), "orders-value",
		sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Order { string sku = 1; }`}, -1, -1)
	require.NoError(t, err)
	proxy := h.NewHTTPProxy(t, outside.Brokers[1].URL())
	proxy.Down()

	tarn := h.Dev(t, "--schema-registry="+proxy.URL, "--gc-grace=1s")
	h.CreateTopic(t, tarn, "orders", 1, h.RawTable().With("tarn.table.mode", "schema").With("tarn.table.hot.ms", "0"))
	records := []*kgo.Record{
		{Topic: "orders", Value: []byte{0, 0, 0, 0, byte(id), 0, 0x78, 1, 0x0a, 1, 'a'}}, // an unknown field first
		{Topic: "orders", Value: []byte{0, 0, 0, 0, byte(id + 1), 0, 0x0a, 1, 'b'}},      // an unknown id
	}
	h.Produce(t, tarn, records)
	tarn.WaitFor(fmt.Sprintf("reading schema id %d from %s", id, proxy.URL))
	proxy.Up()
	require.Equal(t, "a", h.WaitRows(t, tarn, "tarn.orders", 1)[0].Columns["sku"])
	dead := h.WaitRows(t, tarn, "tarn.orders_dlq", 1)
	require.Len(t, dead, 1)
	require.Contains(t, dead[0].Columns["error"], fmt.Sprintf("schema id %d is not in the schema registry", id+1))

	for _, how := range []sr.DeleteHow{sr.SoftDelete, sr.HardDelete} {
		_, err = registry.DeleteSubject(h.Context(t), "orders-value", how)
		require.NoError(t, err)
	}
	require.Empty(t, outside.Bucket().Objects("schemas/"))
	h.Eventually(t, "the segments to go", func() error {
		if left := tarn.Bucket().Objects("segments/"); len(left) > 0 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	})
	tarn.Restart()
	fetched := h.ReadTopic(t, tarn, "orders")[0]
	require.Len(t, fetched, len(records))
	for i, r := range records {
		require.Equal(t, r.Value, fetched[i].Value)
	}
}
