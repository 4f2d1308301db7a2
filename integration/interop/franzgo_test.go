//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// The tests in franz-go's kgo package that use a broker. The rest are unit tests.
var (
	kgoShortTests = strings.Fields(`
		TestAddRemovePartitions TestClient_Produce TestClient_ProduceLargeMessages
		TestConsumeMaxDecompressBatchBytes TestConsumeRegex TestConsumeTopicRetrieval TestConsumeTopicRetrieval_Many
		TestDirectPartitionPurge TestGroupSimple TestHookPollStart TestIssue1034 TestIssue325 TestIssue337 TestIssue434
		TestIssue523 TestIssue648 TestIssue769 TestIssue810 TestIssue831 TestIssue865
		TestIssueFetchLargerThanBrokerMaxReadBytes TestIssueProduceSyncManualPartitionNegativeDoesNotPanic
		TestPauseIssue489 TestPauseIssueOct2023 TestPing TestPooling TestUnknownGroupOffsetFetchPinned`)

	kgoSASLTests = []string{"TestOAuthAuth", "TestSCRAMAuth", "TestSCRAMAuthBadCredentials"}

	kgoSkippedTests = []string{
		// Share groups.
		"TestConsumeRegexShareSkipsInternal", "TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin",
		// It needs a broker that does not advertise Produce v0, which Kafka 4 also does, for librdkafka's sake.
		"TestIssueProduceBrokerTooOldFailsRecords",
	}
)

// kgoRace is a fault of that test's own. It polls until it has seen two topics, and
// counts __consumer_offsets as one if another broker answers with it first. A record
// that never came would fail it only after 30 s.
var kgoRace = regexp.MustCompile(`(?s)did not consume from.*--- FAIL: Test848RegexBrokerResolves \([12]?\d\.`)

func TestFranzGoSuite(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "kgo.test")
	h.Run(t, h.Command{Path: "go", Dir: h.Root(t), Args: []string{"test", "-c", "-vet=off", "-o", binary, "github.com/twmb/franz-go/pkg/kgo"}})
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})

	run := func(name string, pass, skip []string, env ...string) {
		t.Run(name, func(t *testing.T) {
			once := func() ([]byte, error) {
				suite := exec.CommandContext(t.Context(), binary, "-test.v", "-test.timeout=10m", "-test.parallel=8",
					"-test.run=^("+strings.Join(append(skip, pass...), "|")+")$")
				suite.Env = slices.Concat(os.Environ(), []string{"KGO_SEEDS=" + h.Bootstrap(cluster), "KGO_TEST_RECORDS=20000"}, env)
				return suite.CombinedOutput()
			}
			output, err := once()
			for tries := 1; tries < 5 && kgoRace.Match(output); tries++ {
				output, err = once()
			}
			require.NoError(t, err, "%s", output)
			require.ElementsMatch(t, pass, verdicts(`(?m)^--- PASS: (\S+)`, output))
			require.ElementsMatch(t, skip, verdicts(`--- SKIP: (\S+)`, output), "skipped tests and subtests")
		})
	}
	run("short", kgoShortTests, kgoSkippedTests)
	run("regex", []string{"Test848RegexBrokerResolves"}, nil)
	run("groups", []string{"TestGroupETL"}, nil)
	run("transactions", []string{"TestTxnEtl"}, nil)

	// Its test of OAUTHBEARER signs no token.
	guarded := h.Dev(t, append(h.LoginFlags(t), "--unsigned-tokens")...)
	run("SASL", kgoSASLTests, nil, "KGO_SEEDS="+guarded.Addr, "KGO_TEST_SCRAM_SEEDS="+guarded.Addr, "KGO_TEST_OAUTH_SEEDS="+guarded.Addr,
		"KGO_TEST_SCRAM="+h.SuperUser+":"+h.Password(h.SuperUser))
}

func verdicts(pattern string, output []byte) (tests []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(output, -1) {
		tests = append(tests, string(match[1]))
	}
	return tests
}
