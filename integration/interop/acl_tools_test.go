//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/integration/internal/rights"
)

func TestKafkaToolsManageACLsAndQuotas(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t, harness.LoginFlags(t)...)
	login := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(login, fmt.Appendf(nil, `security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="%s" password="%s";
`, harness.SuperUser, harness.Password(harness.SuperUser)), 0o600))
	tool := func(class, args string) string {
		return harness.Run(t, harness.KafkaTool(t, dev, class, append(strings.Fields(args), "--command-config", login)...))
	}
	rights.Enrol(t, dev.Addr, rights.User{Name: "ann"})
	_, err := kadm.NewClient(harness.Client(t, harness.As(dev, harness.SuperUser))).CreateTopic(harness.Context(t), 1, -1, nil, "shop.orders")
	require.NoError(t, err)
	produce := func() kmsg.Response {
		return rights.Login(t, dev.Addr, "ann").Ask(rights.Produce("shop.orders", [16]byte{}, harness.RawBatch(500_000, func(*kmsg.RecordBatch) {})))
	}
	refused := []*kerr.Error{kerr.TopicAuthorizationFailed}
	require.Equal(t, refused, rights.Errors(produce()))

	const producer = "--allow-principal User:ann --producer --topic shop. --resource-pattern-type prefixed"
	tool("AclCommand", "--add "+producer)
	require.Contains(t, tool("AclCommand", "--list --topic shop.orders --resource-pattern-type match"), "(principal=User:ann, host=*, operation=WRITE, permissionType=ALLOW)")
	tool("ConfigCommand", "--alter --user ann --add-config producer_byte_rate=1000,consumer_byte_rate=2000")
	described := tool("ConfigCommand", "--describe --entity-type users")
	require.Regexp(t, `'ann' are .*producer_byte_rate=1000`, described)
	resp := produce()
	require.Empty(t, rights.Errors(resp))
	require.Positive(t, resp.(*kmsg.ProduceResponse).ThrottleMillis)

	tool("ConfigCommand", "--alter --user ann --delete-config producer_byte_rate")
	require.Zero(t, produce().(*kmsg.ProduceResponse).ThrottleMillis)
	tool("AclCommand", "--remove --force "+producer)
	require.Equal(t, refused, rights.Errors(produce()))
}
