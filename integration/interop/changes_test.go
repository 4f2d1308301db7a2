//go:build interop

package interop

import (
	"testing"

	"github.com/tarn/tarn/integration/internal/engines"
)

func TestPyIcebergChangesATableAndNotItsTopic(t *testing.T) {
	t.Parallel()
	engines.Change(t, "python", "PyIceberg")
}
