package limits

// Bounds of the WAL.
const (
	// WALEntry bounds one entry, in bytes. It is above the largest request
	// that a broker accepts.
	WALEntry = 128 * MiB
	// WALFrame bounds the entries that travel and are stored together, in
	// bytes. A larger entry goes alone.
	WALFrame = 1 * MiB
	// WALWindow bounds the bytes that a writer sends beyond its last
	// acknowledged entry, so that entries which cannot be flushed yet never
	// fill a node.
	WALWindow = 16 * MiB
	// WALMinCapacity is the least that --capacity may be, in bytes.
	WALMinCapacity = 64 * MiB
	// WALConnections bounds a node's connections. A writer uses two.
	WALConnections = 1024
	// WALLedgers bounds the ledgers of one writer that await a flush. At the
	// bound it keeps its ledger for as long as that has a quorum.
	WALLedgers = 32
)
