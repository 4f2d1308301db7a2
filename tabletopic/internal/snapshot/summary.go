package snapshot

import (
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// counters maps each running total to Iceberg's word for taking from it.
var counters = map[string]string{
	"data-files": "deleted", "records": "deleted", "files-size": "removed",
	"delete-files": "removed", "position-deletes": "removed", "equality-deletes": "removed",
}

type tally map[string]int64

func (t tally) count(f iceberg.DataFile) {
	files, rows := "delete-files", "position-deletes"
	switch f.ContentType() {
	case iceberg.EntryContentData:
		files, rows = "data-files", "records"
	case iceberg.EntryContentEqDeletes:
		rows = "equality-deletes"
	case iceberg.EntryContentPosDeletes:
	}
	t[files]++
	t[rows] += f.Count()
	t["files-size"] += f.FileSizeBytes()
}

// summarize names the operation, and keeps the running totals, from which engines answer count(*).
func summarize(parent *table.Snapshot, add []File, remove []Entry, sameRows bool) *table.Summary {
	added, removed := tally{}, tally{}
	for _, f := range add {
		added.count(f)
	}
	for _, e := range remove {
		removed.count(e)
	}
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{}}
	switch {
	case sameRows:
		summary.Operation = table.OpReplace
	case len(remove) == 0 && added["delete-files"] == 0:
		summary.Operation = table.OpAppend
	case added["data-files"] == 0:
		summary.Operation = table.OpDelete
	}
	for counter, verb := range counters {
		if n := added[counter]; n > 0 {
			summary.Properties["added-"+counter] = strconv.FormatInt(n, 10)
		}
		if n := removed[counter]; n > 0 {
			summary.Properties[verb+"-"+counter] = strconv.FormatInt(n, 10)
		}
		// A total that the parent lacks is unknown from then on.
		if before, ok := Total(parent, counter); ok {
			summary.Properties["total-"+counter] = strconv.FormatInt(before+added[counter]-removed[counter], 10)
		}
	}
	return summary
}

// Total returns one of a snapshot's running totals, such as "records". A nil
// snapshot is an empty table.
func Total(s *table.Snapshot, counter string) (n int64, known bool) {
	if s == nil || s.Summary == nil {
		return 0, s == nil
	}
	n, err := strconv.ParseInt(s.Summary.Properties["total-"+counter], 10, 64)
	return n, err == nil
}
