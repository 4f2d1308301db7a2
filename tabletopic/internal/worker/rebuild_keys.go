package worker

import (
	"context"
	"errors"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/keyindex"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/scan"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
	"github.com/tarn/tarn/tabletopic/internal/verify"
)

// rebuiltKeys is a rebuild's part for a keyed table. The round's changes replace
// whatever rows their keys have, so they must leave out each key that a record
// after the range has changed, up to the very moment that the round is recorded.
type rebuiltKeys struct {
	x *rebuild
	// since has the keys of the range, each with the offset before which its records no longer matter.
	since map[keys.ID]int64
	// followed is, by partition, how far later records have been looked for.
	followed map[int32]int64
	changes  []keys.Change
	// recall finds rows in the table as the conversions so far will leave it.
	recall *superseder
}

// outdated is the since of a key that a record after the range has changed.
const outdated = math.MaxInt64

// checkCount refuses more keys, or changes of keys, than one round should have.
func (k *rebuiltKeys) checkCount(n int) error {
	if most := int(k.x.Memory / 2 / searchBytes); n > most {
		return refuse("the range changes more than the %d keys that this server's --memory allows one round: rebuild it in parts, by partition or by offset", most)
	}
	return nil
}

// findKeys reads the range, and what follows it.
func (x *rebuild) findKeys(ctx context.Context, old *oldRows) (*rebuiltKeys, error) {
	k := &rebuiltKeys{x: x, since: map[keys.ID]int64{}, followed: map[int32]int64{}}
	dead, err := x.deadOffsets(ctx, x.spans)
	if err != nil {
		return nil, err
	}
	for p, span := range x.spans {
		k.followed[p] = span.End
		err := x.records(ctx, "finding the keys", span, func(r *verify.Record) error {
			if r.Refused {
				return nil
			}
			since := k.since[r.Key]
			// A change event may take values from the one before it, and a dead letter may stay one.
			if x.target.want.Write == settings.WriteUpsert && !dead[p].Contains(uint64(r.Offset)) {
				since = r.Offset
			}
			k.since[r.Key] = since
			return k.checkCount(len(k.since))
		})
		if err != nil {
			return nil, err
		}
	}
	// Compaction spares each key's last record, which is enough unless that is a dead letter.
	hasher := keys.Hasher{Write: x.target.want.Write}
	err = old.Rows(ctx, x.spans.Touch, []string{scan.KeyColumn}, func(r *scan.Row) error {
		if !x.spans.Has(r.Position) || r.Offset >= x.compacted[r.Partition] {
			return nil
		}
		if _, held := k.since[hasher.Of(r.Values[0].ByteArray())]; !held {
			return refuse("the stream no longer holds the range whole: compaction has left it no record for the row at offset %d of partition %d", r.Offset, r.Partition)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	edit := &snapshot.Edit{Remove: slices.Collect(maps.Keys(old.Faults))}
	k.recall = &superseder{
		job: x.job, pendingCommit: &pendingCommit{edit: edit}, writing: x.target.want.Write,
		files: map[string]snapshot.File{}, gone: deletes.Set{},
	}
	return k, k.follow(ctx, x.state)
}

// records calls fn with those of a span.
func (x *rebuild) records(ctx context.Context, stage string, span scan.Span, fn func(*verify.Record) error) error {
	for at := span.Base; at < span.End; {
		x.progress(api.Progress{Stage: stage, Done: at - span.Base, Total: span.End - span.Base})
		chunk, err := x.chunk(ctx, span.Partition, at, span.End)
		if err != nil {
			return err
		} else if chunk.Unreadable || chunk.Held > at {
			return refuse("the stream no longer holds the range whole: partition %d cannot be read at offset %d", span.Partition, at)
		}
		for i := range chunk.Records {
			if err := fn(&chunk.Records[i]); err != nil {
				return err
			}
		}
		at = chunk.End
	}
	return nil
}

// deadOffsets returns, by partition, at least those in the spans that are dead letters now.
func (x *rebuild) deadOffsets(ctx context.Context, spans scan.Spans) ([]roaring64.Bitmap, error) {
	var letters *scan.Table
	t, err := x.table(ctx, x.sides()[1])
	if t != nil {
		letters, err = scan.Open(ctx, t)
	}
	if err == nil && letters != nil {
		err = letters.Check(ctx, spans.Touch, func(*scan.File) {})
	}
	if err != nil {
		return nil, err
	}
	return verify.DeadOffsets(ctx, letters, spans.Touch, int(x.topic.Partitions))
}

// follow marks the keys that records have changed, up to what the state calls applied.
func (k *rebuiltKeys) follow(ctx context.Context, state *metadata.TableState) error {
	x, later := k.x, scan.Spans{}
	for p, from := range k.followed {
		if end := state.Applied.Get(p); from < end {
			later[p], k.followed[p] = scan.Span{Partition: p, Base: from, End: end}, end
		}
	}
	if len(later) == 0 {
		return nil
	}
	dead, err := x.deadOffsets(ctx, later)
	if err != nil {
		return err
	}
	for p, span := range later {
		err := x.records(ctx, "following keys", span, func(r *verify.Record) error {
			if _, ours := k.since[r.Key]; ours && !r.Refused && !dead[p].Contains(uint64(r.Offset)) {
				k.since[r.Key] = outdated
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sift takes the records that no longer matter out of the runs. Dead letters stay so.
func (k *rebuiltKeys) sift(ctx context.Context, runs []rows.Run) error {
	for i := range runs {
		var kept []batch.Batch
		for _, b := range runs[i].Batches {
			out := map[int64]bool{}
			err := k.x.effects.Effects(ctx, b, func(r *batch.Record, key keys.ID, e rows.Effect) error {
				if e != rows.Refused && r.Offset < k.since[key] {
					out[r.Offset] = true
				}
				return nil
			})
			if err == nil && len(out) > 0 {
				b, err = b.Filter(0, func(r *batch.Record) bool { return !out[r.Offset] })
			}
			if err != nil {
				return err
			} else if b != nil {
				kept = append(kept, b)
			}
		}
		runs[i].Batches = kept
	}
	return nil
}

// add takes a conversion's changes, whose files follow that many others in the round.
func (k *rebuiltKeys) add(changes []keys.Change, before int, files []round.File) error {
	shifted := func(by int) []keys.Change {
		all := slices.Clone(changes)
		for i := range all {
			if all[i].File != keys.NoFile {
				all[i].File += int32(by)
			}
		}
		return all
	}
	k.changes = append(k.changes, shifted(before)...)
	// A dry run has no files to recall from. Debezium's keys count once in each conversion.
	if err := k.checkCount(len(k.changes) / 2); err != nil || k.x.report.DryRun {
		return err
	}
	k.recall.changes = append(k.recall.changes, shifted(len(k.recall.fresh))...)
	for _, f := range files {
		file, err := decodeFile(k.x.target.main, f)
		if err != nil {
			return err
		}
		k.recall.fresh = append(k.recall.fresh, file)
	}
	return nil
}

// recalling is a rebuild's target as a rows.Recaller.
type recalling struct {
	rows.Target
	keys *rebuiltKeys
}

func (t recalling) Index(ctx context.Context, _ []rows.Run) (*keyindex.Index, error) {
	s := t.keys.recall
	s.base = t.keys.x.target.main
	if err := s.openIndex(ctx); err != nil {
		return nil, err
	}
	err := s.search(ctx)
	return s.index, err
}

// rows returns how many the changes leave.
func (k *rebuiltKeys) rows() (n int64) {
	puts := map[keys.ID]bool{}
	for _, c := range k.changes {
		puts[c.Key] = c.File != keys.NoFile && k.since[c.Key] != outdated
	}
	for put := range maps.Values(puts) {
		if put {
			n++
		}
	}
	return n
}

// current returns the changes without those of keys that went out of date
// after they were converted. The rows of those are in the round's files already,
// so each is put and deleted under an id that stands for no key.
func (k *rebuiltKeys) current() (changes []keys.Change) {
	for _, c := range k.changes {
		if k.since[c.Key] != outdated {
			changes = append(changes, c)
		} else if c.File != keys.NoFile {
			c.Key[0] = ^c.Key[0]
			changes = append(changes, c, keys.Change{Key: c.Key, File: keys.NoFile})
		}
	}
	return changes
}

// behind reports whether a round has taken records that have not been followed.
func (k *rebuiltKeys) behind(state *metadata.TableState) bool {
	for p, followed := range k.followed {
		if state.Converted.Get(p) != followed {
			return true
		}
	}
	return false
}

// record records the round at a moment when every converted record has been followed.
func (k *rebuiltKeys) record(ctx context.Context) error {
	for x := k.x; ; {
		state, err := x.store.TableState(ctx, x.key)
		if err == nil {
			err = x.store.Sync(ctx)
		}
		if err == nil {
			err = k.follow(ctx, state)
		}
		if err != nil {
			return err
		}
		if !k.behind(state) {
			x.report.Rows.After = k.rows()
			if err := x.target.putKeys(ctx, rows.Result{Changes: k.current()}); err != nil {
				return err
			}
			if err := x.recordRound(ctx); !errors.Is(err, errOvertaken) {
				return err
			}
		}
		stage := "waiting for a pause between the table's rounds"
		if reason := commitStall(state); reason != "" {
			if err := x.checkNotAwaited(reason); err != nil {
				return err
			}
			stage += ", whose commit is held up: " + reason
		}
		x.progress(api.Progress{Stage: stage})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// checkNotAwaited refuses to wait for a commit that is held up by a file which only this rebuild would remove.
func (x *rebuild) checkNotAwaited(stall string) error {
	for _, f := range x.report.DroppedFiles {
		if strings.Contains(stall, path.Base(f.URL)) {
			return refuse("earlier rounds cannot be committed while %s is corrupt: move that file out of the bucket, and rebuild again", f.URL)
		}
	}
	return nil
}
