package limits

import "time"

// Bounds on the HTTP port. Each API bounds its own bodies.
const (
	// HTTPConnections is how many a server has at once.
	HTTPConnections = 1024
	// HTTPHeaderBytes leaves room for a token of TokenBytes.
	HTTPHeaderBytes = 32 * KiB
	// HTTPHeaderTransfer is how long a request's header may take to arrive, and HTTPRequestTransfer the whole of it.
	HTTPHeaderTransfer  = 30 * time.Second
	HTTPRequestTransfer = time.Minute
	// HTTPIdle is how long a connection may wait between requests.
	HTTPIdle = 5 * time.Minute
)
