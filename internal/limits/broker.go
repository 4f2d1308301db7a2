package limits

import "time"

// Bounds on the Kafka port.
const (
	// RequestBytes is the largest request, as in Kafka.
	RequestBytes = 100 * MiB
	// RequestsInFlight is how many Produce requests of a connection wait at once.
	RequestsInFlight = 64
	// Connections is how many clients a broker has at once.
	Connections = 50_000
	// FrameTransfer is how long a request may take to arrive, or a reply to leave.
	FrameTransfer = time.Minute

	// FetchBytes is the most that one Fetch returns, past its first batch, and
	// BucketFetchBytes how much of that may come from the bucket.
	FetchBytes       = 55 * MiB
	BucketFetchBytes = 16 * MiB
	// FetchSessionPartitions is how many partitions a broker's fetch sessions hold in all.
	FetchSessionPartitions = 200_000
)
