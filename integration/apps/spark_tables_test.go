//go:build apps

package apps

import (
	"testing"

	"github.com/tarn/tarn/integration/internal/engines"
	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestSparkReadsTypedTables(t *testing.T) {
	tarn := h.Dev(t)
	tables := engines.Fill(t, tarn)
	tables.Check(t, "spark", "Spark", h.CatalogURL(tarn), h.Peer(t, "spark", "lib"))
}
