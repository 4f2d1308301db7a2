package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestAdminRequestsGetKafkasCodes(t *testing.T) {
	t.Parallel()
	broker := h.Client(t, h.Dev(t)).SeedBrokers()[0]
	script, err := os.ReadFile("testdata/admin.txt")
	require.NoError(t, err)
	keys := map[string]int16{}
	for key := range int16(kmsg.MaxKey) {
		keys[kmsg.NameForKey(key)] = key
	}
	steps := regexp.MustCompile(`(?m)^(\w+) (\{.*)(?:\n=> (.*))?`).FindAllStringSubmatch(string(script), -1)
	require.NotEmpty(t, steps)
	errorCode := regexp.MustCompile(`"ErrorCode":(-?[1-9]\d*)`)
	for _, step := range steps {
		req := kmsg.RequestForKey(keys[step[1]])
		require.NoError(t, json.Unmarshal([]byte(step[2]), req))
		resp, err := broker.Request(h.Context(t), req)
		require.NoError(t, err, step[0])
		reply, err := json.Marshal(resp)
		require.NoError(t, err)
		var codes []string
		for _, match := range errorCode.FindAllSubmatch(reply, -1) {
			codes = append(codes, string(match[1]))
		}
		require.Equal(t, step[3], strings.Join(codes, " "), "%s\n%s", step[0], reply)
	}
}

// setOn returns the settings that were set on a topic, with their values in force.
func setOn(t *testing.T, admin *kadm.Client, topic string) map[string]string {
	described, err := admin.DescribeTopicConfigs(h.Context(t), topic)
	require.NoError(t, err)
	require.NoError(t, described[0].Err)
	set := map[string]string{}
	for _, c := range described[0].Configs {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			set[c.Key] = c.MaybeValue()
		}
	}
	return set
}

func TestSettingsChangeWholeOrNotAtAllAndLast(t *testing.T) {
	t.Parallel()
	ctx, dev := h.Context(t), h.Dev(t)
	admin := h.Admin(t, dev)
	created, err := admin.CreateTopic(ctx, 2, 3, map[string]*string{" Retention.MS": new(" 5000000 "), "min.insync.replicas": new("2")}, "t")
	require.NoError(t, err)
	require.Equal(t, "5000000", *created.Configs["retention.ms"].Value)

	type alterer = func([]kadm.AlterConfig) (kadm.AlterConfigsResponses, error)
	change := func(edits []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
		return admin.AlterTopicConfigs(ctx, edits, "t")
	}
	try := func(edits []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
		return admin.ValidateAlterTopicConfigs(ctx, edits, "t")
	}
	replace := func(edits []kadm.AlterConfig) (kadm.AlterConfigsResponses, error) {
		return admin.AlterTopicConfigsState(ctx, edits, "t")
	}
	alter := func(how alterer, edits ...kadm.AlterConfig) kadm.AlterConfigsResponse {
		results, err := how(edits)
		require.NoError(t, err)
		return results[0]
	}

	require.NoError(t, alter(change,
		kadm.AlterConfig{Op: kadm.AppendConfig, Name: "cleanup.policy", Value: new("compact")},
		kadm.AlterConfig{Op: kadm.DeleteConfig, Name: "min.insync.replicas"},
		kadm.AlterConfig{Name: "max.compaction.lag.ms", Value: new("10")}).Err)
	want := map[string]string{"retention.ms": "5000000", "cleanup.policy": "delete,compact", "max.compaction.lag.ms": "10"}
	require.Equal(t, want, setOn(t, admin, "t"))

	good, clashing := kadm.AlterConfig{Name: "segment.ms", Value: new("9")}, kadm.AlterConfig{Name: "min.compaction.lag.ms", Value: new("11")}
	require.NoError(t, alter(try, good).Err)
	for _, how := range []alterer{try, change} {
		refused := alter(how, good, clashing)
		require.ErrorIs(t, refused.Err, kerr.InvalidConfig)
		require.Contains(t, refused.ErrMessage, "greater than max.compaction.lag.ms")
	}
	dev.Restart()
	require.Equal(t, want, setOn(t, admin, "t"))

	require.NoError(t, alter(replace, good, clashing).Err)
	require.Equal(t, map[string]string{"segment.ms": "9", "min.compaction.lag.ms": "11"}, setOn(t, admin, "t"))

	brokers, err := admin.DescribeBrokerConfigs(ctx, 1)
	require.NoError(t, err)
	require.Contains(t, brokers[0].Configs, kadm.Config{
		Key: "num.partitions", Value: new("1"), Source: kmsg.ConfigSourceStaticBrokerConfig,
		Synonyms: []kadm.ConfigSynonym{{Key: "num.partitions", Value: new("1"), Source: kmsg.ConfigSourceStaticBrokerConfig}},
	})
}

func TestPartitionsAreDescribedOnceEachWhateverThePageSize(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t)
	h.CreateTopic(t, dev, "b", 2, nil)
	h.CreateTopic(t, dev, "a", 3, nil)
	broker := h.Client(t, dev).SeedBrokers()[0]
	for limit := range int32(7) {
		var got []string
		for req := (&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}); ; {
			page, err := req.RequestWith(h.Context(t), broker)
			require.NoError(t, err)
			before := len(got)
			for _, topic := range page.Topics {
				for _, p := range topic.Partitions {
					got = append(got, fmt.Sprint(*topic.Topic, p.Partition, "@", p.LeaderID))
				}
			}
			require.LessOrEqual(t, int32(len(got)-before), max(limit, 1))
			if page.NextCursor == nil {
				break
			}
			req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: page.NextCursor.Topic, Partition: page.NextCursor.Partition}
		}
		require.Equal(t, []string{"a0@1", "a1@1", "a2@1", "b0@1", "b1@1"}, got)
	}
}

func TestReassignmentMovesOwnershipUnderLoad(t *testing.T) {
	t.Parallel()
	ctx, cluster := h.Context(t), h.StartCluster(t, h.ClusterConfig{Brokers: 2})
	h.CreateTopic(t, cluster, "moved", 4, nil)
	admin, load := h.Admin(t, cluster), h.StartLoad(t, cluster, "moved", h.LoadConfig{})
	for _, to := range []int32{1, 2} {
		load.Progress()
		var plan kadm.AlterPartitionAssignmentsReq
		for p := range int32(4) {
			plan.Assign("moved", p, []int32{to})
		}
		results, err := admin.AlterPartitionAssignments(ctx, plan)
		require.NoError(t, err)
		require.NoError(t, results.Error())
		h.Eventually(t, "the reassignments to end", func() error {
			moving, err := admin.ListPartitionReassignments(ctx, kadm.TopicsSet{"moved": {0: {}, 1: {}, 2: {}, 3: {}}})
			require.NoError(t, err)
			return h.AtMost(len(moving.Sorted()), 0)
		})
		h.Eventually(t, "the new owner to report every partition", func() error {
			dirs, err := admin.DescribeBrokerLogDirs(ctx, to, nil)
			require.NoError(t, err)
			held := 0
			for _, p := range dirs[cluster.Bucket().URL].Topics["moved"] {
				if p.Size > 0 {
					held++
				}
			}
			return h.AtLeast(held, 4)
		})
	}
	load.Progress()
	load.CheckTopic()
}
