package api

import "time"

// TableState sums up a table's health in a word.
type TableState string

// A table's states, from best to worst.
const (
	// TableOK lacks nothing that is older than its freshness.
	TableOK TableState = "ok"
	// TableBehind lacks older records, and no step is failing.
	TableBehind TableState = "behind"
	// TableStalled cannot go on until the cause in its Stalls is gone.
	TableStalled TableState = "stalled"
)

// TableStatus answers GET /api/v1/tables/TOPIC. GET /api/v1/tables is a list of
// them, without their Partitions.
type TableStatus struct {
	Topic   string `json:"topic"`
	Table   string `json:"table"`
	Mode    string `json:"mode"`
	Write   string `json:"write"`
	Storage string `json:"storage"`
	// CopyBecause says what forces the storage to be copy, if anything does.
	CopyBecause string `json:"copyBecause,omitempty"`
	// Catalog is the server's: builtin, glue, or the URL of a REST catalog.
	Catalog string     `json:"catalog"`
	State   TableState `json:"state"`
	// Stalls are what holds the table or its upkeep up, the root cause first.
	Stalls []Stall `json:"stalls"`

	// StreamTime is when the topic's newest record reached a broker. The table
	// has every record that did so before TableTime.
	StreamTime time.Time `json:"streamTime,omitzero"`
	TableTime  time.Time `json:"tableTime,omitzero"`
	// LagMs is the age of the oldest record that the table lacks.
	LagMs       int64 `json:"lagMs"`
	LagOffsets  int64 `json:"lagOffsets"`
	FreshnessMs int64 `json:"freshnessMs"`
	// Throttled is set while the lag is past tarn.table.max.lag.ms.
	Throttled bool `json:"throttled"`
	// PendingRounds are converted, and wait for the catalog.
	PendingRounds int `json:"pendingRounds"`

	// Contents and DeadLetters describe the two tables as Tarn last saw them.
	Contents    TableContents `json:"contents"`
	DeadLetters TableContents `json:"deadLetters"`

	Partitions []TablePartition `json:"partitions,omitempty"`
}

// Stall is a step of a table's work that keeps failing, or has to wait.
type Stall struct {
	Step   string    `json:"step"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since,omitzero"`
}

// TableContents are the totals of a table's current snapshot.
type TableContents struct {
	// SnapshotID is a string in JSON, since JavaScript would round it.
	SnapshotID    int64     `json:"snapshotId,string,omitzero"`
	SnapshotTime  time.Time `json:"snapshotTime,omitzero"`
	SnapshotAgeMs int64     `json:"snapshotAgeMs"`
	// Rows leaves out those that position deletes hide.
	Rows        int64 `json:"rows"`
	DataFiles   int64 `json:"dataFiles"`
	DeleteFiles int64 `json:"deleteFiles"`
	Bytes       int64 `json:"bytes"`
}

// TablePartition is how far one of the topic's partitions has come.
type TablePartition struct {
	Partition int32 `json:"partition"`
	LogStart  int64 `json:"logStart"`
	LogEnd    int64 `json:"logEnd"`
	// TableEnd is the first offset that the table lacks.
	TableEnd int64 `json:"tableEnd"`
	LagMs    int64 `json:"lagMs"`
}

// DeadLetter is an item of GET /api/v1/tables/TOPIC/dead-letters, newest first.
type DeadLetter struct {
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Error     string    `json:"error"`
	// Key and Value are cut short, and have \xNN for bytes that are not UTF-8.
	Key   *string `json:"key"`
	Value *string `json:"value"`
}
