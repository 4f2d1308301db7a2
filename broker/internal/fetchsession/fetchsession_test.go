package fetchsession

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/limits"
)

func request(id, epoch int32, partitions int) *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: "t"}
	for i := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: i})
	}
	return &kmsg.FetchRequest{Version: 12, SessionID: id, SessionEpoch: epoch, Topics: []kmsg.FetchRequestTopic{topic}}
}

func TestASessionReportsOnlyNewsAndTakesTurns(t *testing.T) {
	cache, now := NewCache(), time.Now()
	s, all, err := cache.Begin(request(0, 0, 3), now)
	require.NoError(t, err)
	reply := &kmsg.FetchResponseTopicPartition{HighWatermark: 5}
	for i, target := range all {
		require.True(t, s.Report(target.Key, reply, i == 0))
	}

	next := request(s.ID(), 1, 0)
	next.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "t", Partitions: []int32{1}}}
	_, rest, err := cache.Begin(next, now)
	require.NoError(t, err)
	require.Equal(t, []Target{all[2], all[0]}, rest)
	require.False(t, s.Report(all[2].Key, reply, false))
	require.True(t, s.Report(all[2].Key, &kmsg.FetchResponseTopicPartition{HighWatermark: 6}, false))

	_, _, err = cache.Begin(next, now)
	require.ErrorIs(t, err, kerr.InvalidFetchSessionEpoch)
	_, _, err = cache.Begin(request(s.ID(), -1, 1), now)
	require.NoError(t, err)
	_, _, err = cache.Begin(request(s.ID(), 2, 0), now)
	require.ErrorIs(t, err, kerr.FetchSessionIDNotFound)
	require.Zero(t, cache.size)
}

func TestAFullCacheEvictsOnlyIdleSessions(t *testing.T) {
	cache, now := NewCache(), time.Now()
	_, _, err := cache.Begin(request(0, 0, limits.FetchSessionPartitions-1), now)
	require.NoError(t, err)
	s, all, err := cache.Begin(request(0, 0, 2), now)
	require.NoError(t, err)
	require.Zero(t, s.ID())
	require.Len(t, all, 2)

	s, _, err = cache.Begin(request(0, 0, 2), now.Add(protection))
	require.NoError(t, err)
	require.NotZero(t, s.ID())
	require.Equal(t, 3, cache.size)
}

func TestNoSessionKeepsANameTooLongForATopic(t *testing.T) {
	cache, now := NewCache(), time.Now()
	long := request(0, 0, 1)
	long.Topics[0].Topic = strings.Repeat("x", limits.TopicName+1)
	s, all, err := cache.Begin(long, now)
	require.NoError(t, err)
	require.Nil(t, s)
	require.Len(t, all, 1)

	s, _, err = cache.Begin(request(0, 0, 1), now)
	require.NoError(t, err)
	long.SessionID, long.SessionEpoch = s.ID(), 1
	_, _, err = cache.Begin(long, now)
	require.ErrorIs(t, err, kerr.FetchSessionIDNotFound)
	require.Equal(t, 2, cache.size)
}
