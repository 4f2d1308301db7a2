// Package verify compares a table and its dead letters with their topic.
//
// It trusts neither the rounds nor the manifests' counts. It reads every page of
// every data file, notes which offsets are rows, and walks the stream beside
// them. A table with more offsets than its memory has bits for is taken a
// window at a time, and one with more keys a class of keys at a time.
package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/scan"
)

// Record is what a committed record should come to.
type Record struct {
	Offset, Timestamp int64
	// Arrived is no later than when it reached a broker, in Unix milliseconds.
	Arrived int64
	// Key, Deletes and Refused are set for keyed tables. A refused record is a
	// dead letter whatever the table looks like.
	Key              keys.ID
	Deletes, Refused bool
}

// Chunk is the committed records of the offsets before End, from where it was asked for.
type Chunk struct {
	Records []Record
	End     int64
	// Retention has taken all before Held, and compaction some before Clean.
	Held, Clean int64
	// Unreadable is set if the object that holds them is missing or damaged.
	Unreadable bool
}

// Side is one of the two tables, and what is known to have taken rows out of it.
type Side struct {
	// Table is nil for dead letters that never came.
	*scan.Table
	// Retention has removed rows whose timestamps are before Expired, and another
	// engine rows that arrived before Edited. Each is 0 for never.
	Expired, Edited int64
}

// Config is what to compare.
type Config struct {
	Main, Dead Side
	// Ends are, by partition, the offsets before which both tables have everything.
	// They may have more, up to Ahead.
	Ends, Ahead []int64
	// Landed is how many records there have been before Ends.
	Landed int64
	// Read returns a chunk that starts at base, and ends after it and by end.
	Read func(ctx context.Context, partition int32, base, end int64) (Chunk, error)
	// Key is nil unless the table is keyed.
	Key func([]byte) keys.ID
	// Memory bounds the sets of offsets and keys, in bytes.
	Memory   int64
	Progress func(api.Progress)
}

type verifier struct {
	Config
	report *api.Verification
	found  findings
	// damaged are data files.
	damaged []*scan.File
	// accounted counts the records that are rows, dead letters or findings.
	accounted int64
	// gaps are the offsets that neither the tables nor the stream has.
	gaps findings
	// leading is, by partition, whether no row has been met yet.
	leading        []bool
	walked, toWalk int64
}

// window is the part of a partition that one pass looks at, and sets of its offsets.
type window struct {
	scan.Span
	// landed are rows or dead letters, and twice those that are so more than once.
	landed, dead, twice roaring64.Bitmap
	// A later record has the key of the superseded. Whether the table has that
	// record is not known for the doubtful.
	superseded, doubtful roaring64.Bitmap
}

// Run fills in what it finds. After an error, nothing is proved.
func Run(ctx context.Context, cfg Config, report *api.Verification) error {
	v := &verifier{Config: cfg, report: report, leading: slices.Repeat([]bool{true}, len(cfg.Ends))}
	report.Ends, report.ByKey, report.DamagedFiles = cfg.Ends, cfg.Key != nil, []api.DamagedFile{}
	if err := v.checkFiles(ctx); err != nil {
		return err
	}
	for _, end := range v.Ends {
		v.toWalk += end
	}
	// At worst an offset takes a bit in each of five sets, and those get half of the memory.
	passes := 1 + v.toWalk/max(1, v.Memory/2*8/5)
	for pass := range passes {
		windows := make([]window, len(v.Ends))
		for p, end := range v.Ends {
			// The same share of each partition is about the same time, and so the same files.
			size := (end + passes - 1) / passes
			windows[p].Span = scan.Span{Partition: int32(p), Base: min(end, pass*size), End: min(end, (pass+1)*size)}
		}
		if err := v.pass(ctx, windows, pass == 0); err != nil {
			return err
		}
	}
	v.conclude()
	return nil
}

func (v *verifier) sides() []*Side {
	if v.Dead.Table == nil {
		return []*Side{&v.Main}
	}
	return []*Side{&v.Main, &v.Dead}
}

// checkFiles reads every file whole, and sets aside those that no query could read.
func (v *verifier) checkFiles(ctx context.Context) error {
	progress := api.Progress{Stage: "checking files"}
	for _, s := range v.sides() {
		if s.EqualityDeletes {
			return fmt.Errorf("another engine has added equality deletes to %s, which Tarn cannot apply: rewrite its data files with that engine first", s.Name)
		}
		progress.Total, v.report.Files = progress.Total+s.Bytes, v.report.Files+s.Files
	}
	v.Progress(progress)
	for _, s := range v.sides() {
		err := s.Check(ctx, scan.All, func(f *scan.File) {
			progress.Done += f.FileSizeBytes()
			v.Progress(progress)
		})
		if err != nil {
			return err
		}
		for _, url := range slices.Sorted(maps.Keys(s.Faults)) {
			fault := s.Faults[url]
			if v.report.DamagedFiles = append(v.report.DamagedFiles, fault.Describe()); fault.ContentType() == iceberg.EntryContentData {
				v.damaged = append(v.damaged, fault.File)
			}
		}
	}
	return nil
}

func (v *verifier) pass(ctx context.Context, windows []window, first bool) error {
	spans := scan.Spans{}
	for i := range windows {
		spans[int32(i)] = windows[i].Span
	}
	for _, s := range v.sides() {
		// The first pass reads all files, for the rows that name no record.
		wanted := func(f *scan.File) bool { return first || spans.Touch(f) }
		if err := v.noteRows(ctx, s, wanted, windows, first); err != nil {
			return err
		}
	}
	if v.Key != nil {
		if err := v.noteKeys(ctx, windows); err != nil {
			return err
		}
	}
	for i := range windows {
		if err := v.walk(ctx, &windows[i]); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) noteRows(ctx context.Context, s *Side, wanted func(*scan.File) bool, windows []window, first bool) error {
	progress := api.Progress{Stage: "reading the rows of " + s.Name, Total: s.Records}
	v.Progress(progress)
	return s.Rows(ctx, wanted, nil, func(r *scan.Row) error {
		if progress.Done++; progress.Done%4096 == 0 {
			v.Progress(progress)
		}
		if r.Partition < 0 || int(r.Partition) >= len(windows) || r.Offset >= v.Ahead[r.Partition] {
			if first {
				v.report.OtherRows++
			}
			return nil
		}
		w := &windows[r.Partition]
		switch offset := uint64(r.Offset); {
		case !w.holds(r.Offset):
		case !w.landed.CheckedAdd(offset):
			w.twice.Add(offset)
		case s == &v.Dead:
			w.dead.Add(offset)
			v.report.DeadLetters++
		default:
			v.report.Rows++
		}
		return nil
	})
}
