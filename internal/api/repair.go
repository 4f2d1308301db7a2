package api

// Verdict is what a verification comes to.
type Verdict string

// The verdicts, from best to worst.
const (
	// Agrees means that the table lacks only what its settings say it should.
	Agrees Verdict = "agrees"
	// Edited means that it also differs where another engine changed it.
	Edited Verdict = "edited"
	// Damaged means that it differs in a way that nothing explains.
	Damaged Verdict = "damaged"
)

// FindingKind says why some offsets are not one row, or one dead letter, each.
type FindingKind string

// The kinds of finding. docs/repair.md explains them.
const (
	Lost       FindingKind = "lost"
	Duplicated FindingKind = "duplicated"
	Unexpected FindingKind = "unexpected"
	Unreadable FindingKind = "unreadable"
	Stale      FindingKind = "stale"
	Removed    FindingKind = "removed"
	Expired    FindingKind = "expired"
	Superseded FindingKind = "superseded"
	Unproven   FindingKind = "unproven"
)

// Verification is the result of POST /api/v1/tables/TOPIC/verify.
type Verification struct {
	Topic      string  `json:"topic"`
	Table      string  `json:"table"`
	SnapshotID int64   `json:"snapshotId,string,omitzero"`
	Verdict    Verdict `json:"verdict"`
	ByKey      bool    `json:"byKey"`
	// Ends are, by partition, the offsets before which all were checked.
	Ends []int64 `json:"ends"`
	// Rows and DeadLetters count the checked offsets that each table holds.
	Rows        int64 `json:"rows"`
	DeadLetters int64 `json:"deadLetters"`
	// OtherRows name no offset of the topic: another engine added them.
	OtherRows int64 `json:"otherRows"`
	Files     int64 `json:"files"`
	// Findings has one item for each kind that was found, the worst first.
	Findings     []Finding     `json:"findings"`
	DamagedFiles []DamagedFile `json:"damagedFiles"`
}

// Finding is all the offsets of one kind.
type Finding struct {
	Kind    FindingKind `json:"kind"`
	Offsets int64       `json:"offsets"`
	Ranges  []Range     `json:"ranges"`
	// MoreRanges counts those that were too many to list.
	MoreRanges int64 `json:"moreRanges,omitempty"`
}

// Range is the offsets of a partition from From to To, both included.
type Range struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
	// Inexact is set where the stream can no longer say which of them were records.
	Inexact bool `json:"inexact,omitempty"`
}

// DamagedFile is a file that a table lists and that cannot be read.
type DamagedFile struct {
	URL     string `json:"url"`
	Problem string `json:"problem"`
}

// RebuildRequest is the body of POST /api/v1/tables/TOPIC/rebuild.
type RebuildRequest struct {
	// Partitions is empty for all.
	Partitions []int32 `json:"partitions,omitempty"`
	// From and To are both included. Nil stands for each partition's first
	// offset, and for the last one that the table has.
	From   *int64 `json:"from,omitempty"`
	To     *int64 `json:"to,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// Rebuild is what a rebuild did, or would do.
type Rebuild struct {
	Topic  string  `json:"topic"`
	Table  string  `json:"table"`
	DryRun bool    `json:"dryRun"`
	Round  int64   `json:"round,omitempty"`
	Ranges []Range `json:"ranges"`
	// Rows and DeadLetters count what the two tables hold of the ranges.
	Rows        Change `json:"rows"`
	DeadLetters Change `json:"deadLetters"`
	// DroppedFiles leave the table whole, since they cannot be read.
	DroppedFiles []DamagedFile `json:"droppedFiles"`
}

// Change is a count before and after.
type Change struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
}
