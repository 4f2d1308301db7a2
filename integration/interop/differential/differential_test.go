//go:build interop

package differential

import (
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

var (
	seed    = flag.Uint64("seed", 1, "the seed of the random walks")
	verbose = flag.Bool("replies", false, "print Kafka's replies")
)

// A scenario is played once for each version of its APIs. Requests of other
// APIs, which prepare or observe, go at their newest version.
type scenario struct {
	name string
	play func(*session)
	apis []kmsg.Key
	// A walk's later steps build on all earlier ones, so only its first
	// unlisted difference means anything.
	walk bool
}

func about(name string, play func(*session), apis ...kmsg.Key) scenario {
	return scenario{name: name, play: play, apis: apis}
}

func walk(name string, play func(*session), apis ...kmsg.Key) scenario {
	return scenario{name: name, play: play, apis: apis, walk: true}
}

func scenarios() []scenario {
	return []scenario{
		about("api versions", apiVersions, kmsg.ApiVersions),
		about("metadata", metadata, kmsg.Metadata),
		about("cluster", describeCluster, kmsg.DescribeCluster, kmsg.DescribeLogDirs),
		about("leaders", leaders, kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments),
		about("acls", acls, kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs),
		about("needless login", needlessLogin, kmsg.SASLHandshake, kmsg.SASLAuthenticate),
		about("users", users, kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials),
		about("quotas", quotas, kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas),
		about("topic pages", topicPages, kmsg.DescribeTopicPartitions),
		about("create topics", createTopics, kmsg.CreateTopics),
		about("create partitions", createPartitions, kmsg.CreatePartitions),
		about("delete topics", deleteTopics, kmsg.DeleteTopics),
		about("describe configs", describeConfigs, kmsg.DescribeConfigs, kmsg.ListConfigResources),
		about("alter configs", alterConfigs, kmsg.AlterConfigs),
		about("change configs", changeConfigs, kmsg.IncrementalAlterConfigs),

		about("produce", produce, kmsg.Produce),
		about("idempotence", idempotence, kmsg.InitProducerID),
		about("fetch", fetch, kmsg.Fetch),
		about("list offsets", listOffsets, kmsg.ListOffsets),
		about("epochs", leaderEpochs, kmsg.OffsetForLeaderEpoch),
		about("delete records", deleteRecords, kmsg.DeleteRecords),
		walk("log walk", logWalk, kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets),

		about("find coordinator", findCoordinator, kmsg.FindCoordinator),
		about("classic group", classicGroup, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup,
			kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups),
		about("static members", staticMembers, kmsg.JoinGroup),
		about("consumer group", consumerGroup, kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe),
		about("offsets", offsets, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.OffsetDelete),

		about("older transactions", olderTransactions, kmsg.InitProducerID, kmsg.AddPartitionsToTxn,
			kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn),
		about("newer transactions", newerTransactions, kmsg.TxnOffsetCommit),
		about("transaction admin", transactionAdmin, kmsg.ListTransactions, kmsg.DescribeTransactions,
			kmsg.DescribeProducers, kmsg.WriteTxnMarkers),
		walk("transaction walk", transactionWalk, kmsg.EndTxn),
	}
}

func TestRepliesMatchApacheKafka(t *testing.T) {
	listed := readListed(t)
	// The long lease and session keep a stalled machine from changing leader epochs,
	// and the long flush interval from changing how many batches a Fetch gets.
	tarn := connect(t, "Tarn", harness.Dev(t, "--auto-create-topics=true", "--default-partitions=1", "--lease=2m", "--flush-interval=1m").Addr)
	kafka := connect(t, "Kafka", harness.StartKafka(t, harness.KafkaConfig{Properties: []string{
		"auto.create.topics.enable=true",
		"num.partitions=1",
		"broker.session.timeout.ms=120000",
		// Without Kafka's pauses and background work, which would make its
		// replies depend on time.
		"group.initial.rebalance.delay.ms=0",
		"group.consumer.assignment.interval.ms=0",
		"group.consumer.assignor.offload.enable=false",
		"controller.quorum.append.linger.ms=0",
		"add.partitions.to.txn.retry.backoff.ms=1",
	}}).Addr)
	both := kafka.versions.intersect(tarn.versions)
	began := time.Now()

	var (
		mu       sync.Mutex
		compared int
		played   int
		sent     = map[string]bool{}
	)
	t.Run("scenario", func(t *testing.T) {
		for number, sc := range scenarios() {
			t.Run(sc.name, func(t *testing.T) {
				// Kafka checks all producers' first writes in one batch, and then the
				// version of one request can decide the error code of another.
				if !strings.Contains(sc.name, "transaction") {
					t.Parallel()
				}
				var unlisted report
				for round := range both.widest(sc.apis) {
					var transcripts [2][]exchange
					for i, b := range []*broker{kafka, tarn} {
						transcripts[i] = b.play(t, sc.play, script{
							space:    fmt.Sprintf("s%02d%02d-", number, round),
							served:   both,
							versions: both.back(round, sc.apis),
							began:    began,
							random:   rand.New(rand.NewPCG(*seed+uint64(round)<<32, uint64(crc32.ChecksumIEEE([]byte(sc.name))))),
						})
					}
					mu.Lock()
					found := slices.DeleteFunc(compare(transcripts[0], transcripts[1]), listed.explains)
					for _, e := range transcripts[0] {
						sent[fmt.Sprint(e.api.Name(), " v", e.version)] = true
						if *verbose {
							fmt.Printf("%s: %s v%d %s: %s\n", sc.name, e.api.Name(), e.version, e.label, e.reply)
						}
					}
					compared += len(transcripts[0])
					mu.Unlock()
					if sc.walk && len(found) > 0 {
						found = found[:1]
						found[0].label += history(transcripts[0][:found[0].step+1])
					}
					unlisted.add(found)
				}
				if len(unlisted.lines) > 0 {
					t.Errorf("these differences are not in docs/compatibility.md:\n%s", &unlisted)
				}
				mu.Lock()
				played++
				mu.Unlock()
			})
		}
	})
	t.Logf("compared %d replies, of %d versions of %d APIs", compared, len(sent), len(both))

	if played < len(scenarios()) {
		return // -run chose some, and only all of them can show that something is missing
	}
	for api := range tarn.versions {
		served, ok := both[api]
		assert.True(t, ok || api == kmsg.Envelope, "Kafka serves no version of %s that Tarn does", api.Name())
		for v := served.oldest; ok && v <= served.newest; v++ {
			assert.True(t, sent[fmt.Sprint(api.Name(), " v", v)], "no scenario sends %s v%d", api.Name(), v)
		}
	}
	assert.Empty(t, listed.unseen(), "docs/compatibility.md lists differences that are gone")
}
