package limits

import "time"

// Bounds on reporting on tables, verifying them and rebuilding them.
const (
	// StallReasonBytes is how much of a failing step's error etcd keeps.
	StallReasonBytes = KiB
	// LagThrottle is the most that tarn.table.max.lag.ms delays one request. A
	// client's five requests in flight must still fit in its request timeout.
	LagThrottle = 3 * time.Second
	// ListedRanges is how many ranges of each kind a verification names. It counts the rest.
	ListedRanges = 1000
	// DamagedFiles is how many of a table's files may be damaged before a
	// verification or a rebuild gives up. So many are more likely a fault of the bucket.
	DamagedFiles = 1000
	// RebuildFiles bounds the files of the one round that a rebuild makes.
	RebuildFiles = 4096
	// RepairRequestBytes bounds the body of a request to verify or rebuild.
	RepairRequestBytes = MiB
	// ListedDeadLetters is how many one request returns, and DeadLetterBytes how
	// much of each one's key, value and error.
	ListedDeadLetters = 100
	DeadLetterBytes   = KiB
)
