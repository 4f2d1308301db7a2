package limits

import "time"

// Bounds on Tarn's own HTTP API.
const (
	// APIReplyBytes is the largest reply that the command line reads.
	APIReplyBytes = 256 * MiB
	// APIConnectWait is how long the command line waits for a connection.
	APIConnectWait = 10 * time.Second
)
