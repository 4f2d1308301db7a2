package limits

import "time"

// Bounds on the Kafka port.
const (
	// RequestBytes is the largest request, as in Kafka.
	RequestBytes = 100 * MiB
	// RequestsInFlight is how many Produce requests of a connection wait at once.
	RequestsInFlight = 64
	// RequestElements bounds the elements of all the arrays in a request. It
	// allows for one that names every partition of the largest cluster.
	RequestElements = 250_000
	// ConnectionMemory is how much of --memory allows one more connection.
	ConnectionMemory = 64 * KiB
	// ConnectionIdle is how long a connection may go unused, as in Kafka.
	ConnectionIdle = 10 * time.Minute
	// FrameTransfer is how long a request may take to arrive, or a reply to leave.
	FrameTransfer = time.Minute
	// FrameRate is the fewest bytes a second at which a large request may
	// arrive while others wait for its memory.
	FrameRate = 32 * KiB

	// FetchBytes is the most that one Fetch returns, past its first batch, and
	// BucketFetchBytes how much of that may come from the bucket.
	FetchBytes       = 55 * MiB
	BucketFetchBytes = 16 * MiB
	// FetchSessionPartitions is how many partitions a broker's fetch sessions hold in all.
	FetchSessionPartitions = 200_000
)

// Bounds on a stranger: a Kafka client that has yet to log in.
const (
	// StrangerRequestBytes leaves room for a large OAuth token.
	StrangerRequestBytes = 32 * KiB
	// StrangerRequestElements allows tagged fields: logging in needs no array.
	StrangerRequestElements = 16
	// StrangerShare is the inverse of the part of all connections that strangers may have.
	StrangerShare = 4
	// LoginWait is how long a connection may stay a stranger's.
	LoginWait = 30 * time.Second
)
