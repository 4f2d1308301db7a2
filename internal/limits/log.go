package limits

import "time"

// Bounds on what a partition remembers.
const (
	// LeaderEpochs is how many epochs with writes OffsetForLeaderEpoch tells apart.
	LeaderEpochs = 64
	// PartitionProducers is how many idempotent producers a partition knows.
	// Past it, those that have been silent longest are forgotten.
	PartitionProducers = 10_000
	// ProducerMemory is how much of --memory lets a broker know one more
	// producer of one partition.
	ProducerMemory = 2 * KiB
	// ProducerIdle is how long a silent producer is known, as in Kafka.
	ProducerIdle = 24 * time.Hour
)

// Past either of these, a process writes a full copy of etcd to the bucket in
// place of the changes since its last.
const (
	JournalBytes = 4 * MiB
	JournalParts = 256
)
