package limits

// Bounds on the work between segments and Iceberg tables.
const (
	// RoundBytes is the most that one round reads from the log, where memory allows.
	RoundBytes = 256 * MiB
	// PendingRounds stops a table's conversion while this many rounds wait for the catalog.
	PendingRounds = 64
	// HotRounds is how many rounds etcd lists as waiting out tarn.table.hot.ms.
	// Older ones move to a list in the bucket.
	HotRounds = 64
	// TableSnapshots is how many snapshots a table keeps.
	TableSnapshots = 100
	// RecentSnapshots is how many of those follow each other without a gap.
	RecentSnapshots = 64
	// TableMetadataFiles is how many replaced metadata files a table keeps.
	TableMetadataFiles = 5
	// CachedTables is how many tables' metadata a process keeps parsed.
	CachedTables = 64
	// ValidatedTopics is how many topics with tarn.table.invalid=reject a broker keeps compiled schemas for.
	ValidatedTopics = 1024
	// ManifestFanIn is how many manifests of similar size are merged into one.
	ManifestFanIn = 8
	// ManifestBytes is the size from which a manifest is no longer merged.
	ManifestBytes = 2 * MiB
	// PartitionFields bounds tarn.table.partition.by.
	PartitionFields = 16
)
