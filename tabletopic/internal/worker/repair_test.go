package worker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/scan"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
	"github.com/tarn/tarn/tabletopic/internal/status"
)

func (c *cluster) repairer(memory int64) *Repairer {
	cfg := c.config()
	cfg.Memory = memory
	return NewRepairer(cfg, c.builtin)
}

// verify returns the verdict, then the findings other than superseded records.
func (c *cluster) verify(memory int64) []string {
	c.Helper()
	report, err := c.repairer(memory).Verify(c.Context(), c.topic(), func(api.Progress) {})
	require.NoError(c, err)
	found := []string{string(report.Verdict)}
	for _, f := range report.Findings {
		for _, r := range f.Ranges {
			if f.Kind != api.Superseded {
				found = append(found, fmt.Sprintf("%s %d:%d-%d%s", f.Kind, r.Partition, r.From, r.To, map[bool]string{true: "?"}[r.Inexact]))
			}
		}
	}
	return found
}

// rebuildWith calls meanwhile once the range is being converted, and commits the round.
func (w *testWorker) rebuildWith(memory int64, req api.RebuildRequest, meanwhile func()) (*api.Rebuild, error) {
	w.must(w.commit)
	return w.c.repairer(memory).Rebuild(w.c.Context(), w.c.topic(), req, func(p api.Progress) {
		if do := meanwhile; do != nil && p.Stage == "converting" {
			meanwhile = nil
			do()
		}
	}, func(*api.Rebuild) { w.cycle() })
}

// dropNewest takes the last round's files out of the table under Tarn's own name, as a bug would.
func (w *testWorker) dropNewest() {
	t, edit := w.c.table(), snapshot.Edit{}
	require.NoError(w.c, snapshot.Each(w.c.Context(), w.bucket, t.CurrentSnapshot(), func(e snapshot.Entry) {
		if e.Sequence == t.CurrentSnapshot().SequenceNumber {
			edit.Remove = append(edit.Remove, e.FilePath())
		}
	}))
	change, err := snapshot.Build(w.c.Context(), t, w.writer.NewObject(), edit)
	require.NoError(w.c, err)
	_, err = w.catalog.Commit(w.c.Context(), t.Name, change)
	require.NoError(w.c, err)
}

func TestVerifyFindsTheSameInAnyMemory(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, map[string]string{"tarn.table.storage": "copy"})
	w := c.newWorker()
	for round := range 3 {
		c.produce(40)
		if w.cycle(); round == 1 {
			w.dropNewest()
		}
	}
	for _, memory := range []int64{400, limits.MiB} {
		require.Equal(t, []string{"damaged", "lost 0:40-79", "lost 1:40-79"}, c.verify(memory))
	}
	_, err := w.rebuildWith(limits.MiB, api.RebuildRequest{Partitions: []int32{1}, From: new(int64(30)), To: new(int64(89))}, nil)
	require.NoError(t, err)

	// Once the stream has dropped them too, the count of all that landed still shows the loss.
	log := c.log(0)
	require.NoError(t, c.broker.Swap(t.Context(), nil, []metadata.Edit{{Partition: log.Partition, Change: func(l *metadata.Log) error {
		return l.Trim(t.Context(), 100)
	}}}))
	for _, memory := range []int64{400, limits.MiB} {
		require.Equal(t, []string{"damaged", "lost 0:40-79?"}, c.verify(memory))
	}
}

func TestRebuildHoldsWhateverHappensBeforeItsCommit(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, nil)
	w := c.newWorker()
	for range 3 {
		c.produce(50)
		w.cycle()
	}
	// So little memory takes many conversions. Meanwhile another rebuild moves half of the old rows, and new ones land.
	done, err := w.rebuildWith(4*limits.KiB, api.RebuildRequest{From: new(int64(20)), To: new(int64(119))}, func() {
		_, err := w.rebuildWith(limits.MiB, api.RebuildRequest{From: new(int64(70))}, nil)
		require.NoError(t, err)
		c.produce(10)
		w.must(w.convert)
	})
	require.NoError(t, err)
	require.Equal(t, api.Change{Before: 200, After: 200}, done.Rows)
	require.Equal(t, []string{"agrees"}, c.verify(limits.MiB))
	w.sweep()
	c.requireBothViews()
}

// Merges, another engine's deletes and the collector come at any point of a rebuild.
func TestRebuildsAmongUpkeepFollowAModel(t *testing.T) {
	for seed, storage := range []string{"shared", "copy"} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 2, map[string]string{"tarn.table.storage": storage, "tarn.table.history.ms": "0"})
			w, engine, random := c.newWorker(), c.newEngine(), rand.New(rand.NewPCG(uint64(seed), 8))
			var removed []string
			disturb := func() {
				switch random.IntN(4) {
				case 0:
					w.must(w.mergeQuiet) // which leaves its round to the next commit
				case 1:
					w.must(w.mergeQuiet, w.commit)
					w.sweep()
				case 2:
					w.cycle()
					some := c.committed[random.IntN(len(c.committed)):]
					some = some[:min(len(some), 3)]
					if slices.ContainsFunc(some, func(r string) bool { return !slices.Contains(removed, r) }) {
						removed = append(removed, engine.deleteRows(func(r string) bool { return slices.Contains(some, r) })...)
					}
				}
			}
			for range 10 {
				w.fill(3)
				disturb()
				from := random.Int64N(c.log(0).End)
				to := from + random.Int64N(12)
				_, err := w.rebuildWith(limits.MiB, api.RebuildRequest{From: &from, To: &to}, disturb)
				require.NoError(t, err)
				removed = slices.DeleteFunc(removed, func(record string) bool {
					var partition, offset int64
					_, err := fmt.Sscanf(record, "%d/%d=", &partition, &offset)
					return err == nil && from <= offset && offset <= to
				})
				c.requireTableWithout(removed)
				if storage == "shared" {
					c.requireStream()
				}

				report, err := c.repairer(limits.MiB).Verify(t.Context(), c.topic(), func(api.Progress) {})
				require.NoError(t, err)
				require.Len(t, report.Findings, min(1, len(removed)))
				for _, f := range report.Findings {
					require.EqualValues(t, len(removed), f.Offsets)
				}
			}
		})
	}
}

func TestRebuildOfKeysNeverGoesBackInTime(t *testing.T) {
	for seed, write := range []string{"upsert", "debezium"} {
		t.Run(write, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1, map[string]string{"tarn.table.mode": "json", "tarn.table.write": write})
			s := &source{Rand: rand.New(rand.NewPCG(uint64(seed), 7)), events: write == "debezium", partitions: 1, rows: map[int]sourceRow{}}
			w := c.newWorker()
			change := func() {
				var records []batch.Record
				for range 40 {
					records = append(records, s.change(0)...)
				}
				c.sendKeyed(0, records...)
				w.cycle()
			}
			agrees := func(memory int64) {
				t.Helper()
				require.Equal(t, s.want(), c.byKey("colour", "body", "tags.element"))
				require.Equal(t, []string{"agrees"}, c.verify(memory))
			}
			change()
			first, from := c.table().CurrentSnapshot().SnapshotID, c.log(0).End
			for range 3 {
				change()
			}
			agrees(8 * limits.KiB) // a few keys at a time

			_, err := w.rebuildWith(limits.MiB, api.RebuildRequest{To: &from}, change)
			require.NoError(t, err)
			agrees(limits.MiB)

			c.newEngine().rollBackTo(first)
			require.Equal(t, "edited", c.verify(limits.MiB)[0])
			_, err = w.rebuildWith(4*limits.KiB, api.RebuildRequest{From: &from}, nil)
			require.ErrorContains(t, err, "rebuild it in parts")
			_, err = w.rebuildWith(32*limits.KiB, api.RebuildRequest{From: &from}, nil) // in several conversions
			require.NoError(t, err)
			agrees(limits.MiB)
		})
	}
}

func TestRebuildDoesNotWaitForRoundsThatWaitForIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, map[string]string{"tarn.table.write": "upsert"})
	w := c.newWorker()
	c.sendKeyed(0, batch.Record{Key: []byte("a"), Value: []byte("1")})
	w.cycle()
	file := c.files(".parquet")[0]
	require.NoError(t, c.bucket.Put(t.Context(), file, []byte("damaged")))
	c.sendKeyed(0, batch.Record{Key: []byte("b"), Value: []byte("2")})
	w.must(w.convert)
	stall := w.try(w.commit)
	w.observe(t.Context(), "commit", stall)
	w.failures["commit"].due = true
	w.observe(t.Context(), "commit", stall)

	// A rebuild gives pending rounds some seconds first, so this one starts at its last step.
	x := &rebuild{report: &api.Rebuild{}, state: c.state(), spans: scan.Spans{0: {End: 1}}}
	var err error
	x.repair, err = c.repairer(limits.MiB).newRepair(c.topic(), func(api.Progress) {})
	require.NoError(t, err)
	x.target = &target{job: x.job, want: x.topic.Settings.Table}
	require.NoError(t, x.survey(t.Context()))
	require.ErrorContains(t, x.keyed.record(t.Context()), file+" is corrupt: move that file out of the bucket")

	require.NoError(t, c.bucket.Delete(t.Context(), file))
	_, err = w.rebuildWith(limits.MiB, api.RebuildRequest{}, nil)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"a": "[1]", "b": "[2]"}, c.byKey("value"))
}

func TestVerifyKnowsWhatAnAbortedRecordIs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, map[string]string{"tarn.table.storage": "copy"})
	w := c.newWorker()
	c.flush(0, extent.Slice{Stable: 2}, batchOf(batch.Options{ProducerID: 7, Transactional: true}, 0, "a", "b"))
	w.cycle()
	// The log learns of an abort only after the table has the rows, which no broker would allow.
	c.flush(0, extent.Slice{Stable: 3, Extent: extent.Extent{Aborts: []extent.Abort{{ProducerID: 7, First: 0, Last: 2}}}}, batchOf(batch.Options{}, 2, "c"))
	w.cycle()
	require.Equal(t, []string{"damaged", "unexpected 0:0-1"}, c.verify(limits.MiB))
}

func TestStallIsWrittenOnceAndEndsWithItsWorker(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	w, other := c.newWorker(), c.newWorker()
	w.cycle()
	other.cycle()
	reporter := &status.Reporter{Store: c.store, Freshness: time.Hour}
	stalls := func() (reasons []string) {
		s, err := reporter.One(t.Context(), c.topic(), false)
		require.NoError(t, err)
		for _, stall := range s.Stalls {
			reasons = append(reasons, stall.Step+": "+stall.Reason)
		}
		require.Equal(t, len(reasons) > 0, s.State == api.TableStalled)
		return reasons
	}
	fail := func(w *testWorker, reason string) {
		w.observe(t.Context(), "commit", errors.New(reason))
		w.failures["commit"].since = time.Now().Add(-time.Minute)
	}

	fail(w, "port 40001 says 503")
	require.Empty(t, stalls(), "one failure is no stall")
	for port := range 5 {
		fail(w, fmt.Sprintf("port %d says 503", 40002+port))
		fail(other, "something else")
	}
	require.Equal(t, []string{"commit: port 40002 says 503"}, stalls())
	fail(w, "port 40001 says 403")
	fail(w, "port 40001 says 500")
	require.Equal(t, []string{"commit: port 40001 says 403"}, stalls(), "a new cause is told at once, and the next one later")

	w.die()
	require.Empty(t, stalls())
	fail(other, "something else")
	require.Equal(t, []string{"commit: something else"}, stalls())
	other.observe(t.Context(), "commit", nil)
	require.Empty(t, c.state().Health.Stalls)
}

func TestStatusBlamesAnOpenTransactionAndThrottlesNobodyForIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, map[string]string{"tarn.table.max.lag.ms": "1"})
	c.produce(3)
	c.flush(0, extent.Slice{Stable: 3}, batchOf(batch.Options{ProducerID: 7, Transactional: true}, 3, "a", "b"))
	w, reporter := c.newWorker(), &status.Reporter{Store: c.store, Freshness: time.Millisecond}
	time.Sleep(3 * time.Millisecond)
	s, err := reporter.One(t.Context(), c.topic(), false)
	require.NoError(t, err)
	require.True(t, s.Throttled, "for the records before the transaction")

	w.cycle()
	s, err = reporter.One(t.Context(), c.topic(), false)
	require.NoError(t, err)
	require.Equal(t, []any{api.TableBehind, int64(2), false}, []any{s.State, s.LagOffsets, s.Throttled})
	require.Contains(t, s.Stalls[0].Reason, "open transaction holds partition 0 at offset 3")
}
