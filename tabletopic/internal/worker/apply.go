package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/codec"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// pendingCommit is one try at changing one table.
type pendingCommit struct {
	side side
	// base is the version that the commit holds on, and on no other.
	base *catalog.Table
	// id names the files that are written for this try.
	id ids.Object
	// refs and rounds are those that base lacks, oldest first.
	refs   []metadata.Round
	rounds []*round.Round
	edit   *snapshot.Edit
}

// An amendment adds to a commit of rounds what depends on the table's contents.
// Since it sees the very version that the commit holds on, a round cannot go
// stale, whatever has happened to the table since it was recorded.
type amendment func(context.Context, *pendingCommit) error

func (j *job) amendments() []amendment { return []amendment{j.replace, j.supersede} }

// filesOf returns the files that a round adds to the table.
func (s side) filesOf(r *round.Round) []round.File {
	if s.deadLetters {
		return r.DeadLetters
	}
	return r.Files
}

// concerns reports whether a round may change the table.
func (s side) concerns(r *round.Round) bool {
	if r.Merge != nil {
		return r.Merge.DeadLetters == s.deadLetters
	}
	return len(s.filesOf(r)) > 0 || r.Rebuild || r.Keyed && !s.deadLetters
}

// apply commits to one table the rounds that it lacks.
func (j *job) apply(ctx context.Context, s side, b *roundBatch) error {
	if !slices.ContainsFunc(b.rounds, s.concerns) {
		return nil
	} else if b.rounds[0].Merge != nil {
		return j.applyMerge(ctx, s, b)
	}
	err := j.change(ctx, s, b.shared, func(ctx context.Context, c *pendingCommit) error {
		if lacks, err := c.take(b); err != nil || !lacks {
			return err
		}
		if err := c.addFiles(); err != nil {
			return err
		}
		for _, amend := range j.amendments() {
			if err := amend(ctx, c); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, catalog.ErrNoTable) && s.deadLetters && !slices.ContainsFunc(b.rounds, func(r *round.Round) bool { return len(r.DeadLetters) > 0 }) {
		return nil // it is made when the first dead letter comes
	}
	return err
}

// take makes the commit one of the rounds that the table lacks, and reports whether there are any.
func (c *pendingCommit) take(b *roundBatch) (lacks bool, err error) {
	has, err := lastRound(c.base)
	c.refs = after(b.refs, has)
	if c.rounds = b.rounds[len(b.refs)-len(c.refs):]; err != nil || !slices.ContainsFunc(c.rounds, c.side.concerns) {
		return false, err
	}
	c.edit.Properties[roundProperty] = strconv.FormatInt(c.refs[len(c.refs)-1].Number, 10)
	return true, nil
}

func (c *pendingCommit) addFiles() error {
	for i, r := range c.rounds {
		for _, f := range c.side.filesOf(r) {
			file, err := decodeFile(c.base, f)
			if err != nil {
				return fmt.Errorf("round %d of %s: %w", c.refs[i].Number, c.side.name, err)
			}
			c.edit.Add = append(c.edit.Add, file)
		}
	}
	return nil
}

// routine returns what every commit does: it expires snapshots and, if the
// table is shared, keeps the stream's files within reach.
func (j *job) routine(base *catalog.Table, shared bool, now time.Time) snapshot.Edit {
	edit := snapshot.Edit{Properties: iceberg.Properties{}}
	if topic := j.view.Load().topic; topic != nil {
		edit.ExpireBefore = now.Add(-millis(topic.Settings.Table.HistoryMs))
	}
	if shared && !base.Elsewhere {
		edit.Stream = &snapshot.Stream{}
	}
	return edit
}

// commitAttempts is how often a refused commit is tried again without a pause.
const commitAttempts = 8

// change commits what prepare puts in the edit, and starts again while others get in between.
func (j *job) change(ctx context.Context, s side, shared bool, prepare amendment) (err error) {
	j.committing.Lock()
	defer j.committing.Unlock()
	for range commitAttempts {
		if err = j.tryChange(ctx, s, shared, prepare); !errors.Is(err, catalog.ErrConflict) {
			break
		}
	}
	return err
}

func (j *job) tryChange(ctx context.Context, s side, shared bool, prepare amendment) error {
	base, err := j.load(ctx, s)
	if err != nil {
		return err
	}
	j.saw(s, base)
	started := time.Now()
	c := &pendingCommit{side: s, base: base, id: j.writer.NewObject(), edit: new(j.routine(base, shared, started))}
	defer j.writer.Settle(c.id)
	if err := prepare(ctx, c); err != nil {
		return err
	}
	change, err := snapshot.Build(ctx, base, c.id, *c.edit)
	if err != nil || len(change.Updates) == 0 {
		return err
	}
	defer j.sent.Add(1)
	now, err := j.catalog.Commit(ctx, s.name, change)
	if err != nil {
		return err
	}
	j.committed(c, now)
	j.metrics.commitSeconds.Observe(time.Since(started).Seconds())
	j.metrics.commits.WithLabelValues(s.name).Inc()
	for _, f := range c.edit.Add {
		if f.ContentType() == iceberg.EntryContentData && !c.edit.SameRows {
			j.metrics.rows.WithLabelValues(s.name).Add(float64(f.Count()))
		}
	}
	return nil
}

func decodeFile(t *catalog.Table, f round.File) (snapshot.File, error) {
	schema, spec, err := snapshot.Shape(t, f.SchemaID, f.SpecID)
	if err != nil {
		return snapshot.File{}, err
	}
	file, err := codec.DecodeDataFile(f.Entry, spec, schema, snapshot.FormatVersion)
	return snapshot.File{DataFile: file, SchemaID: f.SchemaID}, err
}
