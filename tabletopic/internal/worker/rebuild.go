package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/scan"
)

// Rebuild converts offsets that the table has already been given, and records
// the result as one round. That round names no old row: its committer finds
// them, in the version of the table that it commits on. So nothing that happens
// to the table meanwhile can leave a row twice, and until the round is recorded
// a rebuild can be abandoned at no cost. recorded is called once it may be.
func (r *Repairer) Rebuild(ctx context.Context, topic *metadata.Topic, req api.RebuildRequest,
	progress func(api.Progress), recorded func(*api.Rebuild),
) (*api.Rebuild, error) {
	if err := checkRequest(topic, req); err != nil {
		return nil, err
	}
	end, err := r.await(ctx, progress)
	if err != nil {
		return nil, err
	}
	x := &rebuild{report: &api.Rebuild{Topic: topic.Name, Table: topic.Settings.Table.Name, DryRun: req.DryRun, DroppedFiles: []api.DamagedFile{}}}
	err = func() (err error) {
		defer end()
		if x.repair, err = r.newRepair(topic, progress); err != nil {
			return err
		}
		return x.run(ctx, req)
	}()
	if x.report.Round != 0 {
		recorded(x.report)
	}
	if err != nil || req.DryRun {
		return x.report, err
	}
	if _, err := x.awaitCommit(ctx, func(*metadata.TableState) int64 { return x.report.Round }); err != nil {
		return nil, fmt.Errorf("round %d is recorded and will be committed, but: %w", x.report.Round, err)
	}
	return x.report, nil
}

type rebuild struct {
	*repair
	report *api.Rebuild
	// state is the table's when the rebuild began.
	state  *metadata.TableState
	spans  scan.Spans
	target *target
	files  int
	// compacted is, by partition, the offset before which compaction has taken records out.
	compacted map[int32]int64
	// keyed is nil unless the table is.
	keyed *rebuiltKeys
}

func (x *rebuild) run(ctx context.Context, req api.RebuildRequest) (err error) {
	if x.state, err = x.settledState(ctx); err != nil {
		return err
	}
	if err := x.resolve(ctx, req); err != nil {
		return err
	}
	x.target = &target{job: x.job, want: x.topic.Settings.Table}
	if err := x.survey(ctx); err != nil {
		return err
	}
	if req.DryRun {
		_, err := x.convertSpans(ctx, &rehearsal{target: x.target})
		return err
	}

	if x.writer, err = x.store.Register(ctx, metadata.Identity{Role: metadata.RoleRepair}, 0); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = x.writer.Close(ctx) // otherwise its lease runs out
	}()
	x.catalog, x.target.id = x.source.As(x.writer), x.writer.NewObject()
	r, err := x.convertSpans(ctx, x.target)
	if err != nil {
		return err
	}
	if err := x.bucket.Put(ctx, x.sides()[0].dir.Name(layout.Round, x.target.id, 0), r.Encode()); err != nil {
		return err
	}
	if x.keyed != nil {
		return x.keyed.record(ctx)
	}
	return x.recordRound(ctx)
}

// settledState gives a commit that is under way a moment to be noted, since
// queries can show rows that the state does not yet call applied.
func (x *rebuild) settledState(ctx context.Context) (*metadata.TableState, error) {
	state, err := x.store.TableState(ctx, x.key)
	if err != nil || len(state.Pending) == 0 {
		return state, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if later, err := x.awaitCommit(ctx, func(*metadata.TableState) int64 { return state.LastRound }); err == nil {
		return later, nil
	}
	return state, nil
}

func checkRequest(topic *metadata.Topic, req api.RebuildRequest) error {
	switch {
	case req.From != nil && *req.From < 0 || req.To != nil && *req.To < 0:
		return api.Errorf(http.StatusBadRequest, "an offset cannot be negative")
	case req.From != nil && req.To != nil && *req.From > *req.To:
		return api.Errorf(http.StatusBadRequest, "the range from %d to %d is backwards", *req.From, *req.To)
	}
	for _, p := range req.Partitions {
		if p < 0 || p >= topic.Partitions {
			return api.Errorf(http.StatusBadRequest, "topic %s has no partition %d: its last is %d", topic.Name, p, topic.Partitions-1)
		}
	}
	return nil
}

// resolve sets the spans that a request stands for.
func (x *rebuild) resolve(ctx context.Context, req api.RebuildRequest) error {
	if err := x.store.Sync(ctx); err != nil {
		return err
	}
	x.spans, x.compacted = scan.Spans{}, map[int32]int64{}
	for p := range x.topic.All() {
		if len(req.Partitions) > 0 && !slices.Contains(req.Partitions, p.Index) {
			continue
		}
		log, err := x.store.Log(ctx, p)
		if err != nil {
			return err
		}
		span := scan.Span{Partition: p.Index, Base: x.wholeFrom(log), End: x.state.Applied.Get(p.Index)}
		if req.From != nil {
			span.Base = *req.From
		}
		if req.To != nil && *req.To < span.End {
			span.End = *req.To + 1
		}
		if span.Base >= span.End {
			continue
		}
		if err := x.checkWhole(log, span.Base); err != nil {
			return err
		}
		x.spans[p.Index], x.compacted[p.Index] = span, log.CleanEnd
		x.report.Ranges = append(x.report.Ranges, api.Range{Partition: p.Index, From: span.Base, To: span.End - 1})
	}
	if len(x.spans) == 0 {
		return refuse("the table has been given no offset in that range: `tarn table status` shows where it ends")
	}
	return nil
}

// wholeFrom returns the offset from which the stream has all that the table should.
func (x *rebuild) wholeFrom(log *metadata.Log) int64 {
	if x.topic.Settings.Table.Keyed() {
		return log.Start // compaction takes only what the table has replaced too
	}
	return max(log.Start, log.CleanEnd)
}

func (x *rebuild) checkWhole(log *metadata.Log, base int64) error {
	switch from := x.wholeFrom(log); {
	case base >= from:
		return nil
	case from == log.CleanEnd:
		return refuse("the stream no longer holds the range whole: partition %d is compacted up to offset %d", log.Partition.Index, from)
	default:
		return refuse("the stream no longer holds the range whole: partition %d starts at offset %d", log.Partition.Index, from)
	}
}

// survey does what the round's committer will, so that whatever would stall the table is refused now.
func (x *rebuild) survey(ctx context.Context) (err error) {
	x.progress(api.Progress{Stage: "finding the old rows"})
	if x.target.main, err = x.table(ctx, x.sides()[0]); err != nil {
		return err
	}
	if err := x.checkNotAhead(ctx, x.target, x.state); err != nil {
		return err
	}
	if x.target.dead, err = x.table(ctx, x.sides()[1]); err != nil {
		return err
	}
	if x.target.dead != nil {
		if _, err := x.surveyTable(ctx, x.target.dead, &x.report.DeadLetters); err != nil {
			return err
		}
	}
	old, err := x.surveyTable(ctx, x.target.main, &x.report.Rows)
	if err == nil && x.target.want.Keyed() {
		x.keyed, err = x.findKeys(ctx, old)
	}
	return err
}

func (x *rebuild) surveyTable(ctx context.Context, t *catalog.Table, count *api.Change) (*oldRows, error) {
	old, err := findOldRows(ctx, t, x.spans)
	if err != nil {
		return nil, err
	}
	count.Before = old.count()
	for _, f := range old.Faults {
		// What is left of a corrupt file may be the only copy of rows that are not being rebuilt.
		if !scan.Missing(f.Err) && !x.covers(f.File) {
			return nil, refuse("%s is corrupt, and may hold rows outside the range: rebuild partitions %d to %d, from %d to %d, to replace it",
				f.FilePath(), f.Low.Partition, f.High.Partition, f.Low.Offset, f.High.Offset)
		}
		x.report.DroppedFiles = append(x.report.DroppedFiles, f.Describe())
	}
	return old, nil
}

// covers reports whether every row that the file's bounds allow is being rebuilt.
func (x *rebuild) covers(f *scan.File) bool {
	for p := f.Low.Partition; p <= min(f.High.Partition, x.topic.Partitions-1); p++ {
		last := min(f.High.Offset, x.state.Converted.Get(p)-1)
		if span := x.spans[p]; f.Low.Offset <= last && (f.Low.Offset < span.Base || last >= span.End) {
			return false
		}
	}
	return true
}

// recordRound makes the rebuild count. It moves no offset, so it never gets in an ordinary round's way.
func (x *rebuild) recordRound(ctx context.Context) error {
	id, sent := x.target.id, false
	err := x.writer.UpdateTable(ctx, x.key, []ids.Object{id}, func(now *metadata.TableState) error {
		if sent = false; len(now.Pending) >= limits.PendingRounds {
			return errBehind
		}
		if topic := x.store.TopicByID(x.key.Topic); topic == nil || !x.fills(topic) {
			return refuse("the topic no longer fills the table %s", x.key.Name)
		}
		if x.keyed != nil && x.keyed.behind(now) {
			return errOvertaken
		}
		now.LastRound++
		now.Pending = append(now.Pending, metadata.Round{Number: now.LastRound, Object: id, Recorded: time.Now().UnixMilli()})
		now.Health.Rebuild, x.report.Round, sent = now.LastRound, now.LastRound, true
		return nil
	})
	if err != nil && sent && !errors.Is(err, metadata.ErrConflict) && !errors.Is(err, metadata.ErrFenced) {
		return fmt.Errorf("the rebuild may or may not take place, and is safe to repeat: %w", err)
	}
	return err
}
