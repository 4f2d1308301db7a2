package integration

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestTableMergesAndCleansUpByItselfThroughACrash(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, "--gc-grace=1s")
	configs := h.RawTable().With("tarn.table.hot.ms", "0").With("tarn.table.history.ms", "0").With("tarn.table.partition.by", "")
	h.CreateTopic(t, dev, "events", 3, configs)
	load := h.StartLoad(t, dev, "events", h.LoadConfig{Rate: 100})

	// The kill comes just as the merge is recorded, committed or followed.
	dev.Eventually("a merge", func() error { return h.AtLeast(dev.Metrics().Sum("tarn_table_merged_files_total"), 1) })
	dev.Kill()
	dev.Start()
	load.Progress()
	load.Stop()
	dev.Eventually("the bucket to hold just the table's files", func() error {
		table, err := h.LoadTable(dev, "tarn.events")
		if err != nil {
			return err
		}
		stored := 0
		for name := range dev.Bucket().Objects("tables/") {
			if strings.HasSuffix(name, ".parquet") {
				stored++
			}
		}
		listed, err := strconv.Atoi(table.CurrentSnapshot().Summary.Properties["total-data-files"])
		return errors.Join(
			err, h.AtMost(stored, listed), h.AtMost(len(table.Metadata().Snapshots()), 1),
			h.AtMost(dev.Metrics().Sum("tarn_table_lag_offsets"), 0),
		)
	})

	dev.SetFlags("--gc-grace=5m") // the checks are readers too
	dev.Restart()
	load.CheckTopic()
	require.Positive(t, dev.Metrics().Sum("tarn_read_bytes_total", "source=table"))
	load.CheckTable(dev, "tarn.events")
}
