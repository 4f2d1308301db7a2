package harness

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Client is a franz-go client with default settings, but for opts. It is
// closed when the test ends.
func Client(t testing.TB, target Target, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.SeedBrokers(target.Seeds()...), kgo.WithContext(t.Context())}, optionsOf(target), opts)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// Eager makes a client look for new owners at once, where the default waits
// for seconds. It is for clients that are not what is being tested.
func Eager() kgo.Opt { return kgo.MetadataMinAge(100 * time.Millisecond) }

// Admin is an admin client.
func Admin(t testing.TB, target Target) *kadm.Client {
	t.Helper()
	return kadm.NewClient(Client(t, target, Eager()))
}

// Configs are a topic's settings.
type Configs map[string]string

// RawTable makes a topic a raw table that is queryable as soon as can be.
func RawTable() Configs {
	return Configs{"tarn.table.mode": "raw", "tarn.table.freshness.ms": "1000"}
}

// With sets one more key, and returns c.
func (c Configs) With(key, value string) Configs {
	c[key] = value
	return c
}

// CreateTopic creates a topic and waits until each partition is served.
func CreateTopic(t testing.TB, target Target, topic string, partitions int, configs Configs) {
	t.Helper()
	pointers := map[string]*string{}
	for key, value := range configs {
		pointers[key] = &value
	}
	admin := Admin(t, target)
	defer admin.Close()
	created, err := admin.CreateTopic(Context(t), int32(partitions), -1, pointers, topic)
	require.NoError(t, err, "creating %s: %s", topic, created.ErrMessage)
	Eventually(t, "the partitions of "+topic, func() error {
		if served := len(EndOffsets(t, target, topic)); served != partitions {
			return fmt.Errorf("%d of %d are served", served, partitions)
		}
		return nil
	})
}

// Leaders maps the partitions of a topic that have an owner to its node id.
func Leaders(t testing.TB, target Target, topic string) (map[int32]int32, error) {
	t.Helper()
	admin := Admin(t, target)
	defer admin.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	topics, err := admin.ListTopicsWithInternal(ctx, topic)
	if err != nil {
		return nil, err
	}
	leaders := map[int32]int32{}
	for index, p := range topics[topic].Partitions {
		if p.Err == nil && p.Leader >= 0 {
			leaders[index] = p.Leader
		}
	}
	return leaders, topics[topic].Err
}

// StartOffsets gives each partition's first offset.
func StartOffsets(t testing.TB, target Target, topic string) map[int32]int64 {
	t.Helper()
	return listOffsets(t, target, topic, (*kadm.Client).ListStartOffsets)
}

// EndOffsets gives the offset that each partition's next record will get.
func EndOffsets(t testing.TB, target Target, topic string) map[int32]int64 {
	t.Helper()
	return listOffsets(t, target, topic, (*kadm.Client).ListEndOffsets)
}

func listOffsets(t testing.TB, target Target, topic string, list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)) map[int32]int64 {
	t.Helper()
	admin, ctx := Admin(t, target), Context(t)
	defer admin.Close()
	offsets := map[int32]int64{}
	Eventually(t, "the offsets of "+topic, func() error {
		listed, err := list(admin, ctx, topic)
		if err != nil {
			return err
		}
		if err := listed.Error(); err != nil {
			return err
		}
		listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
		return nil
	})
	return offsets
}

// Produce sends records, each to the partition that it names, and waits for
// the acknowledgements. The records get their offsets.
func Produce(t testing.TB, target Target, records []*kgo.Record, opts ...kgo.Opt) {
	t.Helper()
	client := Client(t, target, append(opts, Eager(), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	defer client.Close()
	require.NoError(t, client.ProduceSync(Context(t), records...).FirstErr())
}

// Poll reads from a consumer until it has n records or more.
func Poll(t testing.TB, client *kgo.Client, n int) []*kgo.Record {
	t.Helper()
	ctx := Context(t)
	var records []*kgo.Record
	for len(records) < n {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", len(records), n)
		records = append(records, fetches.Records()...)
	}
	return records
}

// ReadTopic reads each partition from its start to its present end. The last
// offset of each must hold a record or a transaction's marker; markers are
// not returned.
func ReadTopic(t testing.TB, target Target, topic string, opts ...kgo.Opt) map[int32][]*kgo.Record {
	t.Helper()
	starts, ends := StartOffsets(t, target, topic), EndOffsets(t, target, topic)
	unread := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if starts[partition] < end {
			unread[partition] = kgo.NewOffset().At(starts[partition])
		}
	}
	records := map[int32][]*kgo.Record{}
	if len(unread) == 0 {
		return records
	}
	client := Client(t, target, append(opts, Eager(), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread}))...)
	defer client.Close()

	ctx, done := Context(t), map[int32]bool{}
	for len(done) < len(unread) {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "reading %s to %v; at their end: %v", topic, ends, done)
		for r := range fetches.RecordsAll() {
			if r.Offset < ends[r.Partition] && !r.Attrs.IsControl() {
				records[r.Partition] = append(records[r.Partition], r)
			}
			if r.Offset >= ends[r.Partition]-1 {
				done[r.Partition] = true
			}
		}
	}
	return records
}
