package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tarn/tarn/internal/api"
)

// ExitEdited means that a table differs from its topic only where another engine changed it.
const ExitEdited = 4

// shownItems is how many files, and ranges of each kind, are printed as text.
const shownItems = 20

// TableList writes a line for each table.
func TableList(t *Table, all []api.TableStatus) {
	if len(all) == 0 {
		t.Row("No topic has a table. Set tarn.table.mode on one.")
		return
	}
	t.Row("TOPIC", "TABLE", "STATE", "LAG", "ROWS", "DEAD LETTERS", "FILES", "HELD UP BY")
	for _, s := range all {
		reason := ""
		if len(s.Stalls) > 0 {
			reason = s.Stalls[0].Reason
		}
		t.Row(s.Topic, s.Table, s.State, span(s.LagMs), s.Contents.Rows, s.DeadLetters.Rows, s.Contents.DataFiles, reason)
	}
}

// TableStatus writes all that is known of one table.
func TableStatus(t *Table, s *api.TableStatus) {
	t.Row("Table", fmt.Sprintf("%s (mode %s, write %s)", s.Table, s.Mode, s.Write))
	t.Row("Catalog", s.Catalog)
	if s.CopyBecause == "" {
		t.Row("Storage", s.Storage)
	} else {
		t.Row("Storage", s.Storage+", because "+s.CopyBecause)
	}
	t.Row("State", s.State)
	for _, stall := range s.Stalls {
		step := stall.Step
		if !stall.Since.IsZero() {
			step += ", since " + moment(stall.Since)
		}
		t.Row("Held up", step+": "+stall.Reason)
	}
	t.Row("Lag", fmt.Sprintf("%s, %s (freshness is %s)", span(s.LagMs), Count(s.LagOffsets, "offset"), span(s.FreshnessMs)))
	if s.Throttled {
		t.Row("Producers", "throttled, since the lag is past tarn.table.max.lag.ms")
	}
	if !s.StreamTime.IsZero() {
		t.Row("Stream clock", moment(s.StreamTime))
		t.Row("Table clock", moment(s.TableTime))
	}
	if s.PendingRounds > 0 {
		t.Row("Rounds", fmt.Sprintf("%d waiting for the catalog", s.PendingRounds))
	}
	if c := s.Contents; c.SnapshotID == 0 {
		t.Row("Snapshot", "none yet")
	} else {
		t.Row("Snapshot", fmt.Sprintf("%d, %s old", c.SnapshotID, span(c.SnapshotAgeMs)))
		t.Row("Rows", c.Rows)
		t.Row("Files", fmt.Sprintf("%d data, %d delete, %s", c.DataFiles, c.DeleteFiles, humanize.IBytes(uint64(c.Bytes))))
	}
	t.Row("Dead letters", s.DeadLetters.Rows)
	t.Row()
	t.Row("PARTITION", "LOG START", "LOG END", "TABLE END", "BEHIND", "LAG")
	for _, p := range s.Partitions {
		t.Row(p.Partition, p.LogStart, p.LogEnd, p.TableEnd, max(0, p.LogEnd-p.TableEnd), span(p.LagMs))
	}
}

// span words a number of milliseconds.
func span(ms int64) time.Duration {
	d := time.Duration(ms) * time.Millisecond
	if d >= time.Minute {
		return d.Round(time.Second)
	}
	return d.Round(time.Second / 10)
}

func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }

var meanings = map[api.FindingKind]string{
	api.Lost:       "no query finds them, and no engine or setting removed them",
	api.Duplicated: "in the tables more than once",
	api.Unexpected: "rows that no committed record should have made",
	api.Unreadable: "consumers cannot get them: restore the file that holds them",
	api.Stale:      "rows whose key has a later record",
	api.Removed:    "gone since another engine deleted rows or rolled back",
	api.Unproven:   "in neither the tables nor the stream, so they cannot be checked",
	api.Expired:    "removed by tarn.table.retention.ms",
	api.Superseded: "replaced or deleted by key",
}

// Verification writes what was checked, and what was found.
func Verification(t *Table, v *api.Verification) {
	var offsets int64
	for _, end := range v.Ends {
		offsets += end
	}
	t.Row("Table", fmt.Sprintf("%s, snapshot %d", v.Table, v.SnapshotID))
	t.Row("Checked", Count(offsets, "offset")+" against "+Count(v.Files, "file")+map[bool]string{true: ", by key"}[v.ByKey])
	t.Row("Found", Count(v.Rows, "row")+", "+Count(v.DeadLetters, "dead letter"))
	if v.OtherRows > 0 {
		t.Row("Left out", fmt.Sprintf("%d rows that are not from the topic", v.OtherRows))
	}
	t.Row("Verdict", v.Verdict)
	for _, f := range v.DamagedFiles[:min(len(v.DamagedFiles), shownItems)] {
		t.Row("Damaged file", f.URL+" is "+f.Problem)
	}
	if more := len(v.DamagedFiles) - shownItems; more > 0 {
		t.Row("", fmt.Sprintf("and %d more, which --json lists", more))
	}
	for _, f := range v.Findings {
		t.Row()
		t.Row(fmt.Sprintf("%d %s: %s", f.Offsets, f.Kind, meanings[f.Kind]))
		if f.Kind == api.Superseded {
			continue // they are the rule, and scattered
		}
		first := f.Ranges[:min(len(f.Ranges), shownItems)]
		for _, r := range first {
			t.Row("  " + rangeText(r))
		}
		if more := f.MoreRanges + int64(len(f.Ranges)-len(first)); more > 0 {
			t.Row(fmt.Sprintf("  and %d more ranges; --json lists %d", more, len(f.Ranges)))
		}
	}
	for _, f := range v.Findings {
		i := slices.IndexFunc(f.Ranges, func(r api.Range) bool { return !r.Inexact })
		if i >= 0 && slices.Contains([]api.FindingKind{api.Lost, api.Duplicated, api.Unexpected, api.Stale, api.Removed}, f.Kind) {
			r := f.Ranges[i]
			t.Row()
			t.Row(fmt.Sprintf("To mend a range: tarn table rebuild %s --partition %d --from %d --to %d", v.Topic, r.Partition, r.From, r.To))
			break
		}
	}
}

func rangeText(r api.Range) string {
	text := fmt.Sprintf("partition %d, offsets %d to %d", r.Partition, r.From, r.To)
	if r.Inexact {
		text += " (the stream cannot say which were records)"
	}
	return text
}

// Verdict returns the error that gives a verification its exit status.
func Verdict(v *api.Verification) error {
	switch v.Verdict {
	case api.Agrees:
		return nil
	case api.Edited:
		return &ExitError{ExitEdited, fmt.Errorf("%s differs from its topic where another engine changed it", v.Table)}
	}
	return Problemf("%s does not agree with its topic", v.Table)
}

// Rebuild writes what a rebuild did, or would do.
func Rebuild(t *Table, r *api.Rebuild) {
	if r.DryRun {
		t.Row("Dry run", r.Table+" is unchanged")
	} else {
		t.Row("Rebuilt", fmt.Sprintf("%s, in round %d", r.Table, r.Round))
	}
	for _, g := range r.Ranges {
		t.Row("Range", rangeText(g))
	}
	t.Row("Rows", fmt.Sprintf("%d before, %d after", r.Rows.Before, r.Rows.After))
	t.Row("Dead letters", fmt.Sprintf("%d before, %d after", r.DeadLetters.Before, r.DeadLetters.After))
	for _, f := range r.DroppedFiles {
		t.Row(map[bool]string{false: "Dropped", true: "Would drop"}[r.DryRun], f.URL+" is "+f.Problem)
	}
	if len(r.DroppedFiles) > 0 {
		t.Row("", "`tarn table verify` names any rows of theirs that lie outside the range")
	}
}
