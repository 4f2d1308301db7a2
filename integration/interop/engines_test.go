//go:build interop

package interop

import (
	"testing"

	"github.com/tarn/tarn/integration/internal/engines"
	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestEnginesReadTypedTables(t *testing.T) {
	bucket := h.MinIO(t)
	tarn := h.DevOn(t, bucket)
	tables := engines.Fill(t, tarn)
	catalog := h.CatalogURL(tarn)
	t.Run("pyiceberg", func(t *testing.T) { tables.Check(t, "python", "PyIceberg", catalog, bucket.Endpoint) })
	t.Run("ClickHouse", func(t *testing.T) { tables.Check(t, "python", "ClickHouse", catalog, bucket.Endpoint, "tarn") })
	t.Run("DuckDB", func(t *testing.T) { tables.Check(t, "duckdb", "DuckDB", catalog, bucket.Endpoint) })
}
