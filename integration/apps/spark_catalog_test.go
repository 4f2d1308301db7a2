//go:build apps

package apps

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestSparkKeepsItsOwnTablesInTheBuiltInCatalog(t *testing.T) {
	tarn := h.Dev(t)
	h.CreateTopic(t, tarn, "events", 1, h.RawTable())
	h.Produce(t, tarn, []*kgo.Record{{Topic: "events"}, {Topic: "events"}, {Topic: "events"}})
	h.WaitRows(t, tarn, "tarn.events", 3)
	h.Run(t, h.Command{
		Path: h.Peer(t, "spark", "bin", "python"),
		Args: []string{h.Script(t, "testdata/spark_own_tables.py"), h.CatalogURL(tarn), h.Peer(t, "spark", "lib")},
	})
	require.NotEmpty(t, tarn.Bucket().Objects("warehouse/lab/plain-"))
}
