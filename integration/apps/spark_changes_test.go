//go:build apps

package apps

import (
	"testing"

	"github.com/tarn/tarn/integration/internal/engines"
	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestSparkChangesATableAndNotItsTopic(t *testing.T) {
	engines.Change(t, "spark", "Spark", h.Peer(t, "spark", "lib"))
}
