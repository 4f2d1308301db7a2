package limits

import "time"

// Record batches.
const (
	// DecompressedBatch bounds the records of one batch once they are decompressed.
	DecompressedBatch = 128 * MiB
	// RecordHeaders bounds the headers of one record.
	RecordHeaders = 1 << 16
	// RecordErrors is how many of a refused batch's bad records a reply names.
	RecordErrors = 1000
)

// The bucket.
const (
	// SinglePut is the largest object that is uploaded in one request.
	SinglePut = 256 * MiB
	// BucketCall is how long a call to S3 may take, retries included, plus a
	// second for each BucketRate bytes that it moves.
	BucketCall = 20 * time.Second
	// BucketRate is the slowest transfer, in bytes a second, that is not an outage.
	BucketRate = MiB
)

// SettingValue bounds the value of one setting, as Kafka's controller does.
const SettingValue = 1<<15 - 1

// Topics.
const (
	// TopicName bounds a topic's name, as Kafka does.
	TopicName = 249
	// NewPartitions bounds the partitions that one CreateTopics request makes, as Kafka does.
	NewPartitions = 10_000
	// ClusterPartitions bounds the partitions of all topics together.
	ClusterPartitions = 100_000
	// DescribedPartitions bounds one page of DescribeTopicPartitions.
	DescribedPartitions = 2000
)

// An internal topic is compacted as soon as it has this much that is new, or
// anything new that is this old, because a new coordinator replays all of it.
const (
	InternalDirtyBytes = 256 * KiB
	InternalDirtyAge   = time.Minute
)
