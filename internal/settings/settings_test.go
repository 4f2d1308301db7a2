package settings

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDefaultsAreKafkas(t *testing.T) {
	got, err := Parse("orders", nil)
	require.NoError(t, err)
	require.False(t, got.Table.On())
	require.Equal(t, Topic{
		Durability: WAL, Delete: true, RetentionMs: 604800000, RetentionBytes: -1, SegmentMs: 604800000, SegmentBytes: 1 << 30,
		MaxMessageBytes: 1048588, TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3600000,
		DeleteRetentionMs: 86400000, MaxCompactionLagMs: math.MaxInt64, MinCleanableDirtyRatio: 0.5, Table: got.Table,
	}, got)
}

func TestUntidyInputMeansTheSame(t *testing.T) {
	untidy := map[string]string{
		" Cleanup.Policy": "Compact , delete,compact ", "RETENTION.MS": " +0100\n", "message.timestamp.type": "logappendtime",
		"min.cleanable.dirty.ratio": "1", "preallocate": "TRUE", "leader.replication.throttled.replicas": "0:1, 1:2",
	}
	tidy, err := Topics.Tidy(untidy)
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"cleanup.policy": "compact,delete", "retention.ms": "100", "message.timestamp.type": "LogAppendTime",
		"min.cleanable.dirty.ratio": "1.0", "preallocate": "true", "leader.replication.throttled.replicas": "0:1,1:2",
	}, tidy)

	want, err := Parse("t", tidy)
	require.NoError(t, err)
	require.True(t, want.Compact && want.Delete && want.LogAppendTime)
	got, err := Parse("t", untidy)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestBadSettingsAreRefusedWithTheReason(t *testing.T) {
	for text, want := range map[string]string{
		"retension.ms=1":                                  `unknown setting "retension.ms": did you mean retention.ms?`,
		"colour=red":                                      `unknown setting "colour"`,
		"retention.ms=soon":                               `invalid value "soon" for retention.ms: it must be a whole number`,
		"retention.ms=":                                   "whole number",
		"retention.ms=-2":                                 "at least -1",
		"retention.ms=9223372036854775808":                "at most 9223372036854775807",
		"max.message.bytes=2147483648":                    "at most 2147483647",
		"min.cleanable.dirty.ratio=NaN":                   "from 0 to 1",
		"cleanup.policy=compact,,delete":                  "only compact and delete",
		"tarn.durability=disk":                            "one of wal, object",
		"preallocate=yes":                                 "one of true, false",
		"compression.gzip.level=0":                        "-1, or from 1 to 9",
		"leader.replication.throttled.replicas=1":         "partition:broker",
		"tarn.table.mode=raw tarn.table.write=debezium":   "set tarn.table.mode to json",
		"retention.ms=1 Retention.ms=2":                   "given twice",
		"min.compaction.lag.ms=9 max.compaction.lag.ms=8": "greater than",
		"retention.ms=" + strings.Repeat("0", 1<<15):      "longer than",
	} {
		configs := map[string]string{}
		for pair := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(pair, "=")
			configs[key] = value
		}
		_, err := Parse("t", configs)
		require.ErrorContains(t, err, want)
	}
}

// MirrorMaker and UIs copy what one topic reports to another.
func TestWhatIsReportedCanBeSetAgain(t *testing.T) {
	configs := map[string]string{"cleanup.policy": "compact", "tarn.table.mode": "raw", "tarn.table.storage": "shared"}
	want, err := Parse("My-Topic", configs)
	require.NoError(t, err)
	reported := map[string]string{}
	for _, d := range Topics {
		if value := d.Reported(&want, configs); value != "" {
			reported[d.Key] = value
		}
	}
	require.Equal(t, "copy", reported["tarn.table.storage"])
	require.Equal(t, "tarn.my_topic", reported["tarn.table.name"])
	got, err := Parse("My-Topic", reported)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestKeyedTablesKeepACopyAndHaveNoPartitionsByDefault(t *testing.T) {
	configs := map[string]string{"tarn.table.mode": "json", "tarn.table.write": "upsert", "tarn.table.storage": "shared"}
	got, err := Parse("t", configs)
	require.NoError(t, err)
	require.Empty(t, got.Table.PartitionBy)
	require.Empty(t, Topics.Find("tarn.table.partition.by").Reported(&got, configs))
	require.Equal(t, "copy", Topics.Find("tarn.table.storage").Reported(&got, configs))

	configs[" Tarn.Table.Partition.By"] = "hour(_kafka_timestamp)"
	got, err = Parse("t", configs)
	require.NoError(t, err)
	require.Len(t, got.Table.PartitionBy, 1)
}

func TestTimestampRangeDoesNotOverflow(t *testing.T) {
	topic := Topic{TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: math.MaxInt64}
	low, high := topic.TimestampRange(1000)
	require.Negative(t, low)
	require.EqualValues(t, math.MaxInt64, high)
}

func TestGroupsLeaveUnsetFieldsZero(t *testing.T) {
	got, err := ParseGroup(map[string]string{"consumer.session.timeout.ms": "50000"})
	require.NoError(t, err)
	require.Equal(t, Group{SessionTimeoutMs: 50000}, got)
	_, err = ParseGroup(map[string]string{"consumer.heartbeat.interval.ms": "1"})
	require.ErrorContains(t, err, "at least 5000")
}
