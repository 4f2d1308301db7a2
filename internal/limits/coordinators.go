package limits

import "time"

// Group and transaction coordinators.
const (
	// CoordinatorLoadWait is how long a request waits for a loading coordinator
	// before it gets COORDINATOR_LOAD_IN_PROGRESS.
	CoordinatorLoadWait = 2 * time.Second
	// CoordinatorWriteWait is how long a request waits for its records to be
	// durable before it gets COORDINATOR_NOT_AVAILABLE.
	CoordinatorWriteWait = 20 * time.Second
	// CoordinatorSweepInterval is how often expired offsets, groups and
	// transactional ids are removed.
	CoordinatorSweepInterval = time.Minute
	// CoordinatorSweepRecords bounds the tombstones in one batch of a sweep.
	CoordinatorSweepRecords = 2000

	// CoordinatorMemory is the percentage of --memory for a broker's groups and
	// offsets, and again for its transactional ids.
	CoordinatorMemory = 8
	// ShardGroups bounds the groups in each of the 50 partitions of __consumer_offsets.
	ShardGroups = 2000

	// MinSessionTimeout and MaxSessionTimeout bound a classic member's session.
	MinSessionTimeout = 6 * time.Second
	MaxSessionTimeout = 30 * time.Minute
	// GroupMembers bounds a group, counting members that have an id but have not joined.
	GroupMembers = 10_000
	// GroupBytes bounds a classic group's subscriptions, and apart from them its assignments.
	GroupBytes = 8 * MiB
	// SubscriptionBytes bounds the topic names of one member of a consumer group.
	SubscriptionBytes = MiB
	// OffsetMetadataBytes bounds the text that is committed with an offset.
	OffsetMetadataBytes = 4096
	// OffsetCommitBytes bounds the records of one offset commit.
	OffsetCommitBytes = 8 * MiB
	// OffsetRetention is how long offsets outlive their use.
	OffsetRetention = 7 * 24 * time.Hour
	// CoordinatorNameBytes bounds a group id, an instance id and a transactional
	// id. It is what Kafka's record formats hold, less room for a member id's suffix.
	CoordinatorNameBytes = 32_000

	// MaxTransactionTimeout bounds a producer's transaction.timeout.ms.
	MaxTransactionTimeout = 15 * time.Minute
	// TransactionalIDRetention is how long an idle transactional id is remembered.
	TransactionalIDRetention = 7 * 24 * time.Hour
	// CrowdedTransactionalIDRetention replaces it at CoordinatorMemory.
	CrowdedTransactionalIDRetention = time.Hour
	// TransactionSettleWait is how long a request waits for the markers of the
	// transaction before it, until it gets CONCURRENT_TRANSACTIONS.
	TransactionSettleWait = 2 * time.Second
	// PeerConnections bounds the requests of one kind that a broker has in flight to another.
	PeerConnections = 32
)
