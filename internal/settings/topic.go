package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Durability says what must hold a record before it is acknowledged.
type Durability string

// The values of tarn.durability.
const (
	WAL    Durability = "wal"
	Object Durability = "object"
)

// Topic is a topic's settings, with defaults filled in. Times are in
// milliseconds and can be math.MaxInt64: subtract them from a clock, never add them.
type Topic struct {
	Durability Durability
	// Delete and Compact are the cleanup policy. With neither, every record is kept.
	Delete, Compact bool
	// RetentionMs and RetentionBytes are negative for no bound.
	RetentionMs, RetentionBytes int64
	SegmentMs, SegmentBytes     int64
	MaxMessageBytes             int64

	LogAppendTime                             bool
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64

	DeleteRetentionMs                      int64
	MinCompactionLagMs, MaxCompactionLagMs int64
	MinCleanableDirtyRatio                 float64

	Table Table
}

// Topics defines every key that a topic takes.
var Topics = newSchema(honoured, inert, tableDefinitions)

var topicDefaults = Topics.defaults()

// Parse checks a topic's configs, alone and together, and returns its settings.
func Parse(topic string, configs map[string]string) (Topic, error) {
	t := topicDefaults
	tidy, err := Topics.apply(&t, configs)
	if err != nil {
		return Topic{}, err
	}
	if t.MinCompactionLagMs > t.MaxCompactionLagMs {
		return Topic{}, fmt.Errorf("min.compaction.lag.ms (%d) is greater than max.compaction.lag.ms (%d)", t.MinCompactionLagMs, t.MaxCompactionLagMs)
	}
	if err := t.finishTable(topic, tidy); err != nil {
		return Topic{}, err
	}
	return t, nil
}

// TimestampRange returns the timestamps that a producer may use at nowMs, both inclusive.
func (t *Topic) TimestampRange(nowMs int64) (low, high int64) {
	return nowMs - t.TimestampBeforeMaxMs, nowMs + min(t.TimestampAfterMaxMs, math.MaxInt64-nowMs)
}

const never = "9223372036854775807"

var honoured = []Definition[Topic]{
	{
		Key: "tarn.durability", Default: "wal",
		Value: oneOf(func(t *Topic) *Durability { return &t.Durability }, WAL, Object),
		Doc:   "What holds a record before it is acknowledged: two WAL disks, or the bucket, which is slower and sends nothing between zones. A cluster with no WAL always uses the bucket.",
	},
	{
		Key: "cleanup.policy", Default: "delete", Synonym: "log.cleanup.policy",
		Value: custom(List, "`delete`, `compact`, both or neither", setCleanupPolicy),
		Doc:   "Whether old records go by age and size, or when a later record has the same key.",
	},
	{
		Key: "retention.ms", Default: "604800000", Synonym: "log.retention.ms",
		Value: long(-1, func(t *Topic) *int64 { return &t.RetentionMs }),
		Doc:   "How long records are kept under the delete policy; -1 for ever.",
	},
	{
		Key: "retention.bytes", Default: "-1", Synonym: "log.retention.bytes",
		Value: long(math.MinInt64, func(t *Topic) *int64 { return &t.RetentionBytes }),
		Doc:   "How many bytes a partition keeps under the delete policy; -1 for no bound.",
	},
	{
		Key: "segment.ms", Default: "604800000", Synonym: "log.roll.ms",
		Value: long(1, func(t *Topic) *int64 { return &t.SegmentMs }),
		Doc:   "Compaction leaves new records alone until the first of them is this old, as it leaves Kafka's active segment.",
	},
	{
		Key: "segment.bytes", Default: "1073741824", Synonym: "log.segment.bytes",
		Value: integer(1<<20, func(t *Topic) *int64 { return &t.SegmentBytes }),
		Doc:   "Compaction starts before segment.ms if new records reach this size. It does not size objects in the bucket.",
	},
	{
		Key: "max.message.bytes", Default: "1048588", Synonym: "message.max.bytes",
		Value: integer(0, func(t *Topic) *int64 { return &t.MaxMessageBytes }),
		Doc:   "The largest record batch, as the producer compressed it.",
	},
	{
		Key: "message.timestamp.type", Default: "CreateTime", Synonym: "log.message.timestamp.type",
		Value: choice(func(t *Topic, word string) { t.LogAppendTime = word == "LogAppendTime" }, "CreateTime", "LogAppendTime"),
		Doc:   "Whether the producer or the broker gives records their timestamps.",
	},
	{
		Key: "message.timestamp.before.max.ms", Default: never, Synonym: "log.message.timestamp.before.max.ms",
		Value: long(0, func(t *Topic) *int64 { return &t.TimestampBeforeMaxMs }),
		Doc:   "How far a producer's timestamp may be behind the broker's clock.",
	},
	{
		Key: "message.timestamp.after.max.ms", Default: "3600000", Synonym: "log.message.timestamp.after.max.ms",
		Value: long(0, func(t *Topic) *int64 { return &t.TimestampAfterMaxMs }),
		Doc:   "How far a producer's timestamp may be ahead of the broker's clock.",
	},
	{
		Key: "delete.retention.ms", Default: "86400000", Synonym: "log.cleaner.delete.retention.ms",
		Value: long(0, func(t *Topic) *int64 { return &t.DeleteRetentionMs }),
		Doc:   "How long a tombstone stays after compaction first passes it, and a marker after its transaction's last record goes.",
	},
	{
		Key: "min.compaction.lag.ms", Default: "0", Synonym: "log.cleaner.min.compaction.lag.ms",
		Value: long(0, func(t *Topic) *int64 { return &t.MinCompactionLagMs }),
		Doc:   "How long a record is safe from compaction.",
	},
	{
		Key: "max.compaction.lag.ms", Default: never, Synonym: "log.cleaner.max.compaction.lag.ms",
		Value: long(1, func(t *Topic) *int64 { return &t.MaxCompactionLagMs }),
		Doc:   "How long a record may wait for compaction, whatever the dirty ratio and the segment settings.",
	},
	{
		Key: "min.cleanable.dirty.ratio", Default: "0.5", Synonym: "log.cleaner.min.cleanable.ratio",
		Value: ratio(func(t *Topic) *float64 { return &t.MinCleanableDirtyRatio }),
		Doc:   "The share of a partition's bytes that must be new since the last compaction before the next one.",
	},
}

func setCleanupPolicy(t *Topic, text string) (string, error) {
	items := SplitList(text)
	if slices.ContainsFunc(items, func(item string) bool { return item != "delete" && item != "compact" }) {
		return "", errors.New("it must list only compact and delete")
	}
	t.Delete, t.Compact = slices.Contains(items, "delete"), slices.Contains(items, "compact")
	return strings.Join(items, ","), nil
}

// Internal reports whether a topic holds the state of coordinators.
func Internal(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state"
}
