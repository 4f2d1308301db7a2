package limits

// Bounds on the upkeep of tables.
const (
	// TableFileBytes is the size toward which data files are merged, where memory allows.
	TableFileBytes = 128 * MiB
	// MergeFanIn is how many files of one generation are worth a merge, and MergeInputs the most that one takes.
	MergeFanIn  = 16
	MergeInputs = 64
	// MergeGenerations is how often merging may rewrite a row that no delete has come near.
	MergeGenerations = 4
	// MergesPerRound bounds the files that one round of merging writes.
	MergesPerRound = 64
	// CombinedDeletes bounds the rows of a delete file that is made from others.
	CombinedDeletes = 1 << 20
	// RemovedFiles bounds the files that retention, or the stream's branch, gives up in one commit.
	RemovedFiles = 4096
	// TableExtentBytes bounds an extent that is joined from others, and so what a search by time reads.
	TableExtentBytes = 16 * MiB
	// UploadPart is the buffer of an object that is written as it is made. S3 takes no smaller part.
	UploadPart = 5 * MiB
)
