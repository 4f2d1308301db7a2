package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/scan"
)

// convertSpans converts as much at a time as an ordinary round does.
func (x *rebuild) convertSpans(ctx context.Context, into rows.Target) (*round.Round, error) {
	options := RowOptions(x.topic, x.Schemas)
	options.Memory = x.rowBuffer()
	converter, err := rows.NewConverter(options)
	if err != nil {
		return nil, err
	}
	left, progress := maps.Clone(x.spans), api.Progress{Stage: "converting"}
	for _, span := range left {
		progress.Total += span.End - span.Base
	}
	if x.keyed != nil {
		into = recalling{into, x.keyed}
	}
	whole := &round.Round{Rebuild: true}
	for len(left) > 0 {
		x.progress(progress)
		p, runs, err := x.readSpans(ctx, left)
		if err != nil {
			return nil, err
		}
		result, err := converter.Convert(ctx, into, runs)
		if err != nil {
			return nil, err
		}
		if err := x.extend(whole, p, runs, result); err != nil {
			return nil, err
		}
		for i, run := range runs {
			span := left[run.Partition]
			progress.Done, span.Base = progress.Done+result.Ends[i]-span.Base, result.Ends[i]
			if left[run.Partition] = span; span.Base >= span.End {
				delete(left, run.Partition)
			}
		}
	}
	if x.keyed != nil {
		x.report.Rows.After = x.keyed.rows()
	}
	slices.SortStableFunc(whole.Ranges, func(a, b round.Range) int { return int(a.Partition - b.Partition) })
	return whole, nil
}

// extend adds a conversion to the round, and to the report.
func (x *rebuild) extend(whole *round.Round, p *plan, runs []rows.Run, result rows.Result) (err error) {
	if x.files += len(result.Files); x.files > limits.RebuildFiles {
		return refuse("the range needs more than the %d files of one round: rebuild it in parts", limits.RebuildFiles)
	}
	for _, f := range result.Files {
		if f.DeadLetters {
			x.report.DeadLetters.After += f.Rows
		} else {
			x.report.Rows.After += f.Rows
		}
	}
	r := &round.Round{}
	if !x.report.DryRun {
		r, _, err = assemble(x.target, p, runs, result)
	}
	if err == nil && x.keyed != nil {
		err = x.keyed.add(result.Changes, len(whole.Files), r.Files)
	}
	if err != nil {
		return err
	}
	whole.Shared, whole.Keyed, whole.Ranges = r.Shared, r.Keyed, append(whole.Ranges, r.Ranges...)
	whole.Files, whole.DeadLetters = append(whole.Files, r.Files...), append(whole.DeadLetters, r.DeadLetters...)
	return nil
}

// readSpans reads from the front of the spans, as much as fits in a round's input.
func (x *rebuild) readSpans(ctx context.Context, spans scan.Spans) (*plan, []rows.Run, error) {
	p := &plan{}
	for _, index := range slices.Sorted(maps.Keys(spans)) {
		span := spans[index]
		log, err := x.store.Log(ctx, x.topic.Partition(index))
		if err == nil {
			err = x.checkWhole(log, span.Base) // retention and compaction go on meanwhile
		}
		if err == nil {
			err = p.add(ctx, log, &part{partition: index, base: span.Base, end: span.End}, x.roundInput())
		}
		if err != nil {
			return nil, nil, err
		} else if p.full {
			break
		}
	}
	runs, err := x.read(ctx, p)
	if scan.Damaged(err) {
		err = refuse("the stream no longer holds the range whole: %v", err)
	} else if err == nil && x.keyed != nil {
		err = x.keyed.sift(ctx, runs)
	}
	return p, runs, err
}

// rehearsal is the target of a dry run. It writes nothing, and evolves the table in memory alone.
type rehearsal struct {
	*target
	evolved *rows.Table
}

func (t *rehearsal) Table(ctx context.Context) (rows.Table, error) {
	if t.evolved != nil {
		return *t.evolved, nil
	}
	return t.target.Table(ctx)
}

func (t *rehearsal) Evolve(_ context.Context, base rows.Table, change rows.Change) (rows.Table, error) {
	base.Schema, base.LastColumnID, base.Properties = change.Schema, change.LastColumnID, maps.Clone(base.Properties)
	maps.Copy(base.Properties, change.Properties)
	t.evolved = &base
	return base, nil
}

func (t *rehearsal) DeadLetters(context.Context) (rows.Table, error) {
	return rows.Table{Schema: rows.DeadLetterSchema()}, nil
}

func (*rehearsal) Put(context.Context, *rows.File, []byte) error { return nil }
