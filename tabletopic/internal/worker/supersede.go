package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/keyindex"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/layout"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// searchBytes is about what a commit spends on each key that it looks for.
const searchBytes = 96

// supersede is the amendment that deletes the rows which keyed rounds replace.
// After it the table has, for each key that they name, the row of its last
// change or none. It takes as many rounds at a time as its memory has keys for.
func (j *job) supersede(ctx context.Context, c *pendingCommit) error {
	if c.side.deadLetters || !slices.ContainsFunc(c.rounds, func(r *round.Round) bool { return r.Keyed }) {
		return nil
	}
	s := &superseder{job: j, pendingCommit: c, files: map[string]snapshot.File{}, gone: deletes.Set{}}
	for i, r := range c.rounds {
		if !r.Keyed {
			continue
		}
		if err := s.take(ctx, c.refs[i].Object, r); err != nil {
			return fmt.Errorf("round %d of %s: %w", c.refs[i].Number, c.side.name, err)
		}
		if int64(len(s.changes))*searchBytes >= j.Memory/4 {
			if err := s.search(ctx); err != nil {
				return err
			}
		}
	}
	if err := s.search(ctx); err != nil {
		return err
	}
	if s.index != nil && len(s.index.Missing) > 0 {
		j.log.Error("files of the table are missing from the bucket: run tarn table verify", zap.Strings("files", s.index.Missing))
	}
	return s.write(ctx)
}

type superseder struct {
	*job
	*pendingCommit
	// index covers the table as it is before changes. It is nil until the first search.
	index   *keyindex.Index
	writing settings.TableWrite
	// changes are in order, and their File is a place in fresh.
	changes []keys.Change
	fresh   []snapshot.File
	// files has every data file, by URL.
	files map[string]snapshot.File
	gone  deletes.Set
}

// changesName returns where a keyed round's changes are. They share its object id, and so its life.
func (j *job) changesName(id ids.Object) string { return j.sides()[0].dir.Name(layout.Round, id, 1) }

// putKeys stores what a conversion did to the keys of a table that has them.
func (t *target) putKeys(ctx context.Context, result rows.Result) error {
	if !t.want.Keyed() {
		return nil
	}
	return t.bucket.Put(ctx, t.changesName(t.id), round.EncodeChanges(t.want.Write, result.Changes))
}

func (s *superseder) take(ctx context.Context, id ids.Object, r *round.Round) error {
	data, err := s.bucket.Get(ctx, s.changesName(id), 0, -1)
	if err != nil {
		return err
	}
	var changes []keys.Change
	if s.writing, changes, err = round.DecodeChanges(data); err != nil {
		return fmt.Errorf("read %s: %w", s.changesName(id), err)
	}
	for _, change := range changes {
		if change.File != keys.NoFile {
			change.File += int32(len(s.fresh))
		}
		s.changes = append(s.changes, change)
	}
	for _, f := range r.Files {
		file, err := decodeFile(s.base, f)
		if err != nil {
			return err
		}
		s.fresh, s.files[file.FilePath()] = append(s.fresh, file), file
	}
	return nil
}

// search deletes the earlier rows of the changed keys, and adds the fresh files to the index.
func (s *superseder) search(ctx context.Context) error {
	if len(s.changes) == 0 {
		return nil
	}
	if err := s.openIndex(ctx); err != nil {
		return err
	}
	claim := int64(len(s.changes)) * searchBytes
	if err := s.memory.Acquire(ctx, claim); err != nil {
		return err
	}
	defer s.memory.Release(claim)

	last := make(map[keys.ID]int32, len(s.changes))
	for i, change := range s.changes {
		if at, again := last[change.Key]; again && s.changes[at].File != keys.NoFile {
			s.gone.Add(s.fresh[s.changes[at].File].FilePath(), s.changes[at].Row)
		}
		last[change.Key] = int32(i)
	}
	err := keyindex.Find(ctx, s.index, last, func(_ keys.ID, at keyindex.Place) { s.gone.Add(at.File.FilePath(), at.Row) })
	for _, f := range s.fresh {
		s.index.Add(f.DataFile)
	}
	s.index.Delete(s.gone)
	s.changes, s.fresh = nil, nil
	return err
}

// openIndex covers base as earlier amendments have edited it, without the rounds' own files.
func (s *superseder) openIndex(ctx context.Context) (err error) {
	if s.index != nil {
		return nil
	}
	if s.index, err = keyindex.New(s.keys, s.base.Bucket, s.base.CurrentSchema(), s.writing); err != nil {
		return err
	}
	removed := map[string]bool{}
	for _, url := range s.edit.Remove {
		removed[url] = true
	}
	add := func(f snapshot.File) {
		if !removed[f.FilePath()] {
			s.files[f.FilePath()] = f
			s.index.Add(f.DataFile)
		}
	}
	ofRounds := 0
	for _, r := range s.rounds {
		ofRounds += len(r.Files)
	}
	for _, f := range s.edit.Add[ofRounds:] {
		add(f)
	}
	return snapshot.Each(ctx, s.base.Bucket, s.base.CurrentSnapshot(), func(e snapshot.Entry) { add(e.File) })
}

// write adds a delete file to each table partition that loses rows.
func (s *superseder) write(ctx context.Context) error {
	places := map[string][]string{}
	for url := range s.gone {
		place := s.files[url].Place()
		places[place] = append(places[place], url)
	}
	for _, place := range slices.Sorted(maps.Keys(places)) {
		like, set := s.files[places[place][0]], deletes.Set{}
		for _, url := range places[place] {
			set[url] = s.gone[url]
		}
		_, spec, err := snapshot.Shape(s.base, like.SchemaID, int(like.SpecID()))
		if err != nil {
			return err
		}
		// Every file that the commit has made so far is in the edit, so this number is unused.
		name := s.base.Dir.Name(layout.Data, s.id, uint32(len(s.edit.Add)))
		file, err := deletes.Write(ctx, s.base.Bucket, name, set, spec, like.Values())
		if err != nil {
			return err
		}
		s.edit.Add = append(s.edit.Add, snapshot.File{DataFile: file, SchemaID: like.SchemaID})
	}
	return nil
}

// errUncommitted reports that a conversion needs rows which are still on their way to the table.
var errUncommitted = errors.New("earlier rounds are waiting for the catalog")

// Index implements rows.Recaller.
func (t *target) Index(ctx context.Context, runs []rows.Run) (*keyindex.Index, error) {
	state, err := t.store.TableState(ctx, t.key)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if state.Applied.Get(run.Partition) < state.Converted.Get(run.Partition) {
			return nil, errUncommitted
		}
	}
	now, err := t.load(ctx, t.sides()[0])
	if err != nil {
		return nil, err
	}
	index, err := keyindex.New(t.keys, now.Bucket, now.CurrentSchema(), t.want.Write)
	if err != nil {
		return nil, err
	}
	return index, snapshot.Each(ctx, now.Bucket, now.CurrentSnapshot(), func(e snapshot.Entry) { index.Add(e.DataFile) })
}
