package integration

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestAnUpsertTableHasEachKeysLastValueAcrossACrash(t *testing.T) {
	t.Parallel()
	tarn := h.Dev(t)
	h.CreateTopic(t, tarn, "users", 2, h.RawTable().With("tarn.table.write", "upsert"))
	want, produced := map[string]string{}, 0
	for round := range 2 {
		var records []*kgo.Record
		for i := range 100 {
			n := i * (round + 1) % 70
			r := &kgo.Record{Topic: "users", Partition: int32(n % 2), Key: fmt.Append(nil, n)}
			if delete(want, string(r.Key)); i%7 > 0 {
				r.Value = fmt.Append(nil, round, i)
				want[string(r.Key)] = string(r.Value)
			}
			records = append(records, r)
		}
		h.Produce(t, tarn, records)
		if produced += len(records); round > 0 {
			tarn.Kill()
			tarn.Start()
		}
		h.WaitRows(t, tarn, "tarn.users", 1)
		h.Eventually(t, "the last values", func() error {
			got, rows := map[string]string{}, h.ReadTable(t, tarn, "tarn.users")
			for _, row := range rows {
				got[string(row.Key)] = string(row.Value)
			}
			if len(rows) != len(want) || !maps.Equal(got, want) {
				return fmt.Errorf("the table has %d rows, %v, and not %v", len(rows), got, want)
			}
			return nil
		})
	}
	consumed := h.ReadTopic(t, tarn, "users")
	require.Equal(t, produced, len(consumed[0])+len(consumed[1]), "consumers get every version")

	admin := h.Admin(t, tarn)
	grown, err := admin.CreatePartitions(h.Context(t), 1, "users")
	require.NoError(t, err)
	require.ErrorIs(t, grown["users"].Err, kerr.InvalidPartitions)
	require.Contains(t, grown["users"].ErrMessage, "would move its keys")
	altered, err := admin.AlterTopicConfigs(h.Context(t), []kadm.AlterConfig{{Name: "tarn.table.write", Value: new("append")}}, "users")
	require.NoError(t, err)
	require.ErrorIs(t, altered[0].Err, kerr.InvalidConfig)
}
