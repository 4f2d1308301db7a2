package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

func TestEveryKafkaAPIChecksItsRights(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t, harness.LoginFlags(t)...)
	rights.Prepare(t, dev.Addr)
	served, covered := rights.Versions(t, dev.Addr), map[string]bool{}
	for number, row := range rights.Rows() {
		versions := served.Of(row)
		require.NotEmpty(t, versions, "Tarn serves no version of the row %s", row)
		for _, v := range versions {
			covered[fmt.Sprint(row.API.Name(), v)] = true
		}
		t.Run(row.String(), func(t *testing.T) {
			for _, v := range rights.Ends(versions) {
				rights.Play(t, dev.Addr, number, v)
			}
		})
	}
	for api, span := range served {
		// Produce before version 3 is advertised, as in Kafka, and always ends the connection.
		for v := span[0]; v <= span[1]; v++ {
			assert.True(t, covered[fmt.Sprint(api.Name(), v)] || api == kmsg.Produce && v < 3, "%s v%d has no row in internal/rights", api.Name(), v)
		}
	}
}
