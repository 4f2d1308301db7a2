package integration

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestDemoPrintsItsAddressesAndAGrowingTable(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t, "--demo")
	count := regexp.MustCompile(`table tarn\.orders has [1-9]\d* rows`)
	dev.Eventually("print two row counts", func() error { return harness.AtLeast(len(count.FindAllString(dev.Log(), -1)), 2) })
	require.Contains(t, dev.Log(), dev.Addr)
	require.Contains(t, dev.Log(), harness.CatalogURL(dev))
	require.NotEmpty(t, harness.ReadTable(t, dev, "tarn.orders"))
	dev.Stop()
}
