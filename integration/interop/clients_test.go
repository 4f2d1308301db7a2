//go:build interop

package interop

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestClientsWorkThroughARollingRestart(t *testing.T) {
	t.Parallel()
	for _, d := range []driver{javaDriver, librdkafkaDriver, franzDriver, saramaDriver, kafkaPythonDriver, kafkaJSDriver} {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t, harness.ClusterConfig{Brokers: 3, WALNodes: 3})
			exerciseClient(t, d, cluster, cluster.Brokers[0].Restart, cluster.Brokers[1].Restart, cluster.Brokers[2].Restart)
		})
	}
}

// exerciseClient keeps an admin client, a producer and a group of three
// running through some restarts.
func exerciseClient(t *testing.T, d driver, target harness.Target, restarts ...func()) {
	const partitions = 6
	topic := "orders-" + d.name
	observer := harness.Admin(t, target)
	admin := d.start(t, target, topic, "admin")
	describes := func(want string) {
		t.Helper()
		harness.Eventually(t, "the topic to be described as "+want, func() error {
			admin.ask(t, "describe")
			if all := admin.printed("described"); all[len(all)-1] != want {
				return fmt.Errorf("it is %s", all[len(all)-1])
			}
			return nil
		})
	}
	admin.ask(t, fmt.Sprint("create ", partitions))
	harness.EndOffsets(t, target, topic)
	describes(fmt.Sprint(partitions, " 3600000"))

	var members []runningDriver
	for range 3 {
		members = append(members, d.start(t, target, topic, "consume"))
	}
	stable := func() error { return groupIsStable(t.Context(), observer, topic, len(members)) }
	members[0].Eventually("form a group", stable)

	producer := d.start(t, target, topic, "produce")
	stopFeeding := feed(t, producer)
	// Each member must get a record that it did not have before.
	progress := func() {
		t.Helper()
		for _, member := range members {
			before := len(member.printed("record"))
			member.Eventually("get a record", func() error {
				require.True(t, producer.Running(), "the producer ended")
				return harness.AtLeast(len(member.printed("record")), before+1)
			})
		}
	}
	progress()
	for _, restart := range restarts {
		restart()
		progress()
	}
	sent := stopFeeding()
	require.Zero(t, producer.Wait(), "the producer's exit status")
	if resent := producer.printed("resent"); len(resent) > 0 {
		t.Logf("the client's own retries ran out: %q", resent)
	}

	var stored []string
	for _, records := range harness.ReadTopic(t, target, topic) {
		for _, r := range records {
			stored = append(stored, string(r.Value))
		}
	}
	slices.Sort(stored)
	if !d.idempotent { // such a client may repeat what it had in flight
		stored = slices.Compact(stored)
	}
	require.Equal(t, sent, stored)

	harness.Eventually(t, "the group to read every record", func() error {
		var read []string
		for _, member := range members {
			require.True(t, member.Running(), "a member ended")
			read = append(read, member.printed("record")...)
		}
		slices.Sort(read)
		if read = slices.Compact(read); !slices.Equal(sent, read) {
			return fmt.Errorf("it has %d of %d", len(read), len(sent))
		}
		return nil
	})
	ends := harness.EndOffsets(t, target, topic)
	harness.Eventually(t, "the group to commit", func() error {
		committed, err := observer.FetchOffsets(t.Context(), topic)
		for partition, end := range ends {
			if offset, _ := committed.Lookup(topic, partition); err == nil && offset.At != end {
				err = fmt.Errorf("partition %d is at %d of %d", partition, offset.At, end)
			}
		}
		return err
	})
	harness.Eventually(t, "the group to be whole", stable)
	for _, member := range members {
		member.Kill()
	}

	admin.ask(t, "alter 7200000")
	admin.ask(t, "grow 8")
	describes("8 7200000")
	admin.ask(t, "delete")
	harness.Eventually(t, "the topic to go", func() error {
		topics, err := observer.ListTopics(t.Context())
		if err == nil && topics.Has(topic) {
			err = fmt.Errorf("the topics are %v", topics.Names())
		}
		return err
	})
}

func groupIsStable(ctx context.Context, admin *kadm.Client, group string, members int) error {
	groups, err := admin.DescribeGroups(ctx, group)
	if err != nil {
		return err
	}
	if g := groups[group]; g.State != "Stable" || len(g.Members) != members {
		return fmt.Errorf("it is %q with %d members (%v)", g.State, len(g.Members), g.Err)
	}
	return nil
}

// feed gives a producer numbered lines, a hundred a second. The function that
// it returns ends the input and lists them, sorted.
func feed(t *testing.T, producer runningDriver) func() []string {
	ctx, cancel := context.WithTimeout(t.Context(), 5*harness.Patience)
	result := make(chan []string, 1)
	go func() {
		defer producer.input.Close()
		var lines []string
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			line := "order-" + strconv.Itoa(len(lines))
			if _, err := producer.input.WriteString(line + "\n"); err != nil {
				break
			}
			lines = append(lines, line)
		}
		slices.Sort(lines)
		result <- lines
	}()
	return func() []string {
		cancel()
		return <-result
	}
}

// librdkafka silently sends plain batches to a broker whose advertised
// versions make it doubt a codec.
func TestLibrdkafkaCompressesWithEveryCodec(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t)
	line := strings.Repeat("compressible ", 100)
	for i, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		harness.CreateTopic(t, dev, codec, 1, nil)
		librdkafkaDriver.produce(t, dev, codec, line+"\n", "compression.type="+codec)
		records := harness.ReadTopic(t, dev, codec)[0]
		require.Len(t, records, 1)
		require.Equal(t, line, string(records[0].Value))
		require.EqualValues(t, i, records[0].Attrs.CompressionType(), codec)
	}
}
