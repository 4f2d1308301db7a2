//go:build apps

package apps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestSparkLogsInToTheCatalog(t *testing.T) {
	dev := h.Dev(t, h.LoginFlags(t)...)
	admin, credential := h.As(dev, h.SuperUser), h.SuperUser+":"+h.Password(h.SuperUser)
	h.CreateTopic(t, admin, "logins", 1, h.RawTable())
	h.Produce(t, admin, []*kgo.Record{{Topic: "logins", Value: []byte("hello")}})
	h.Eventually(t, "a snapshot", func() error {
		table, err := h.Get(strings.Replace(h.CatalogURL(dev), "//", "//"+credential+"@", 1) + "/v1/namespaces/tarn/tables/logins")
		if err == nil && !strings.Contains(string(table), `"total-records":"1"`) {
			err = fmt.Errorf("the table is %s", table)
		}
		return err
	})
	require.Equal(t, "1\nrefused\n", h.Run(t, h.Command{
		Path: h.Peer(t, "spark", "bin", "python"),
		Args: []string{h.Script(t, "testdata/spark_log_in.py"), h.CatalogURL(dev), h.Peer(t, "spark", "lib"), credential, "admin:wrong"},
	}))
}
