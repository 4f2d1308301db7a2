package integration

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

const fleetPartitions = 6

// fleet is consumers in a group that is named after their topic. It fails the
// test if two of them ever hold the same partition.
type fleet struct {
	t      *testing.T
	target h.Target
	name   string

	mu      sync.Mutex
	holders map[int32]*kgo.Client
	losses  int // partitions given up, for any reason
}

func newFleet(t *testing.T, target h.Target, name string) *fleet {
	h.CreateTopic(t, target, name, fleetPartitions, nil)
	return &fleet{t: t, target: target, name: name, holders: map[int32]*kgo.Client{}}
}

func (f *fleet) start(kip848 bool) *kgo.Client {
	release := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, partition := range topics[f.name] {
			delete(f.holders, partition)
			f.losses++
		}
	}
	hold := func(_ context.Context, member *kgo.Client, topics map[string][]int32) {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, partition := range topics[f.name] {
			if f.holders[partition] != nil {
				f.t.Errorf("two members hold partition %d", partition)
			}
			f.holders[partition] = member
		}
	}
	options := []kgo.Opt{
		h.Eager(), kgo.AlwaysRetryEOF(), kgo.ConsumerGroup(f.name), kgo.ConsumeTopics(f.name), kgo.HeartbeatInterval(200 * time.Millisecond), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(hold), kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release),
	}
	if kip848 {
		options = append(options, kgo.ServerSideBalancer())
	}
	return h.Client(f.t, f.target, options...)
}

// awaitShares waits until the members hold equal shares, in a stable group of a type.
func (f *fleet) awaitShares(groupType string, members ...*kgo.Client) {
	f.t.Helper()
	admin := h.Admin(f.t, f.target)
	h.Eventually(f.t, "equal shares", func() error {
		listed, err := admin.ListGroupsByType(h.Context(f.t), []string{groupType}, "Stable")
		if _, ok := listed[f.name]; !ok {
			return fmt.Errorf("the group is not a stable %s group (%v)", groupType, err)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		shares := map[*kgo.Client]int{}
		for _, holder := range f.holders {
			shares[holder]++
		}
		for i, member := range members {
			if shares[member] != fleetPartitions/len(members) {
				return fmt.Errorf("member %d holds %d", i, shares[member])
			}
		}
		return nil
	})
}

func (f *fleet) lost() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.losses
}

// consumeOne has a lone member read a new record and commit it.
func (f *fleet) consumeOne(member *kgo.Client, offset int64) {
	f.t.Helper()
	h.Produce(f.t, f.target, []*kgo.Record{{Topic: f.name}})
	records := h.Poll(f.t, member, 1)
	require.Equal(f.t, offset, records[0].Offset)
	h.Eventually(f.t, "a commit", func() error { return member.CommitRecords(h.Context(f.t), records...) })
}

func TestGroupChangesProtocolWhileItRuns(t *testing.T) {
	t.Parallel()
	f := newFleet(t, h.Dev(t), "rolling")
	a, b := f.start(false), f.start(false)
	f.awaitShares("classic", a, b)
	c := f.start(true)
	f.awaitShares("consumer", a, b, c)
	c.Close()
	f.awaitShares("classic", a, b)
}

func TestMembersKeepTheirPartitionsWhenTheCoordinatorMoves(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3})
	members := map[*fleet]*kgo.Client{}
	for _, groupType := range []string{"classic", "consumer"} {
		f := newFleet(t, cluster, groupType)
		members[f] = f.start(groupType == "consumer")
		f.awaitShares(groupType, members[f])
		f.consumeOne(members[f], 0)
	}
	for i, broker := range cluster.Brokers {
		broker.Stop()
		for f, member := range members {
			f.consumeOne(member, int64(1+i))
		}
		broker.Start()
	}
	for f := range members {
		require.Zero(t, f.lost(), f.name)
		offsets, err := h.Admin(t, cluster).FetchOffsets(h.Context(t), f.name)
		require.NoError(t, err)
		require.EqualValues(t, 3, offsets[f.name][0].At, f.name)
	}
}

func TestGroupsAreDescribedAndDeleted(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t)
	admin, ctx := h.Admin(t, dev), h.Context(t)
	listed, err := admin.ListGroups(ctx)
	require.NoError(t, err)
	require.Empty(t, listed)

	f := newFleet(t, dev, "billing")
	member := f.start(false)
	f.consumeOne(member, 0)
	lags, err := admin.Lag(ctx, f.name)
	require.NoError(t, err)
	require.Equal(t, "Stable", lags[f.name].State)
	require.Equal(t, "/127.0.0.1", lags[f.name].Members[0].ClientHost)
	require.EqualValues(t, 1, lags[f.name].Lag[f.name][0].Commit.At)

	_, err = admin.DeleteGroup(ctx, f.name)
	require.ErrorIs(t, err, kerr.NonEmptyGroup)
	deleted, err := admin.DeleteOffsets(ctx, f.name, kadm.TopicsSet{f.name: {0: {}}})
	require.NoError(t, err)
	require.ErrorIs(t, deleted[f.name][0], kerr.GroupSubscribedToTopic)
	member.Close()

	// A topic made again does not inherit offsets.
	_, err = admin.DeleteTopic(ctx, f.name)
	require.NoError(t, err)
	h.CreateTopic(t, dev, f.name, 1, nil)
	offsets, err := admin.FetchOffsets(ctx, f.name)
	require.NoError(t, err)
	require.Empty(t, offsets)

	_, err = admin.DeleteGroup(ctx, f.name)
	require.NoError(t, err)
	dev.Kill()
	dev.Start()
	_, err = h.Admin(t, dev).DeleteGroup(h.Context(t), f.name)
	require.ErrorIs(t, err, kerr.GroupIDNotFound)
}
