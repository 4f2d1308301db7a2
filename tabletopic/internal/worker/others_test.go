package worker

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

func TestExpiryRightAfterADeleteTakesNothingFromTheStream(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, nil)
	w, e := c.newWorker(), c.newEngine()
	w.fill(3)
	removed := e.deleteFileOf(c.committed[0])
	e.expire() // before any worker has seen the delete
	c.requireStream()

	w.must(w.tidy)
	require.Len(t, c.listed(snapshot.StreamBranch), 1)
	e.expire()
	w.fill(quietFanIn)
	w.must(w.mergeQuiet)
	w.cycle()
	w.settle()
	e.expire()
	c.requireStream()
	c.requireTableWithout(removed)
	require.Len(t, c.files(".parquet"), 2)

	w.startAfresh()
}

func TestDroppedRefsAreMadeAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	w, e := c.newWorker(), c.newEngine()
	w.fill(2)
	e.deleteFileOf(c.committed[0])
	w.must(w.tidy)
	e.commit(snapshot.Edit{}, table.NewRemoveSnapshotRefUpdate(snapshot.StreamBranch), table.NewRemoveSnapshotRefUpdate(snapshot.HeadTag))
	w.settle()
	require.Len(t, c.listed(snapshot.StreamBranch), 1)
	require.Equal(t, c.table().CurrentSnapshot(), c.table().SnapshotByName(snapshot.HeadTag))
	e.expire()
	c.requireStream()
}

func TestMergeIsGivenUpIfItsInputsHaveChanged(t *testing.T) {
	for name, change := range map[string]func(e *engine, beforeDelete int64, removed []string) []string{
		"a file is deleted": func(e *engine, _ int64, removed []string) []string {
			return append(removed, e.deleteFileOf(e.committed[3])...)
		},
		"a delete is rolled back": func(e *engine, beforeDelete int64, _ []string) []string {
			e.rollBackTo(beforeDelete)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1, map[string]string{"tarn.table.storage": "copy"})
			w, e := c.newWorker(), c.newEngine()
			w.fill(quietFanIn)
			beforeDelete := c.table().CurrentSnapshot().SnapshotID
			removed := e.deleteRows(func(r string) bool { return r == c.committed[0] })
			w.must(w.mergeQuiet)
			removed = change(e, beforeDelete, removed)
			w.fill(1)
			c.requireTableWithout(removed)
			require.NotEmpty(t, c.table().Properties()[refusedProperty])
			w.settle()
			c.requireNoGarbage()
		})
	}
}

func TestDeletesOfAFileThatARollbackBringsBackAreNotDropped(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	w, e := c.newWorker(), c.newEngine()
	w.fill(2)
	removed := e.deleteRows(func(r string) bool { return r == c.committed[0] })
	withFile := c.table().CurrentSnapshot().SnapshotID
	e.deleteFileOf(c.committed[1])
	w.must(w.merge)
	require.Len(t, c.state().Pending, 1, "the delete file has lost its data file")
	e.rollBackTo(withFile)
	w.cycle()
	c.requireTableWithout(removed)
}

func TestMissingFileIsAnAlertAndCostsNoSegment(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	w := c.newWorker()
	w.fill(1)
	c.produce(2)
	w.must(w.convert, w.commit)
	for _, name := range c.files(".parquet") {
		require.NoError(t, c.bucket.Delete(t.Context(), name))
	}
	require.ErrorContains(t, w.try(w.swap), "keeps its own copy")
	w.must(w.swap)
	require.Len(t, c.log(0).Recent()[1].Files, 0)
	require.NotZero(t, c.log(0).Recent()[1].Span.Len)
	require.ErrorContains(t, w.try(w.collect), "consumers need 1 files")
}

// Workers, their deaths and another engine take turns at random. The stream
// never changes, and the table changes only as the engine tells it to.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			configs := map[string]string{"tarn.table.partition.by": "bucket(2, _kafka.offset)", "tarn.table.history.ms": "200"}
			if seed%3 == 2 {
				configs["tarn.table.storage"] = "copy"
			}
			h := &history{cluster: newCluster(t, 2, configs), Rand: rand.New(rand.NewPCG(seed, 0))}
			h.engine, h.workers = h.newEngine(), [2]*testWorker{h.newWorker(), h.newWorker()}
			h.workers[0].fill(2)
			for h.rows = h.rowsOf(h.name); len(h.choices) < 80; {
				h.step()
			}
			w := h.workers[0]
			w.cycle()
			h.workers[1].die()
			w.settle()
			h.requireTableWithout(h.removed)
			if h.requireNoGarbage(); h.state().Shared {
				h.requireStream()
			}
		})
	}
}

type history struct {
	*cluster
	*rand.Rand
	engine  *engine
	workers [2]*testWorker
	// choices are the steps so far, for the message of a failure.
	choices []int
	// rows are the table's after the last step, and removed those that the engine has taken.
	rows, removed []string
}

func (h *history) step() {
	i := h.IntN(2)
	w, pick := h.workers[i], func() string { return h.rows[h.IntN(len(h.rows))] }
	n := h.IntN(25)
	h.choices = append(h.choices, n)
	switch {
	case n < 5:
		h.produce(2)
		w.must(w.convert)
		return
	case n < 9:
		w.must(w.commit)
	case n < 10:
		w.onNextCommit(func(commit func() error) error { return cmp.Or(commit(), errUnavailable) })
		_ = w.try(w.commit)
		w.die()
		h.workers[i] = h.newWorker()
	case n < 12:
		w.must(w.swap)
	case n < 16:
		w.must(w.mergeQuiet)
		return
	case n < 17:
		w.must(w.tidy)
	case n < 19:
		w.must(w.collect, w.collect)
	case n < 20:
		h.engine.expire()
	case len(h.rows) == 0:
	case n < 22:
		a, b := pick(), pick()
		h.removed = append(h.removed, h.engine.deleteRows(func(r string) bool { return r == a || r == b })...)
	case n < 23:
		h.removed = append(h.removed, h.engine.deleteFileOf(pick())...)
	default:
		h.rollBack()
	}

	now := h.rowsOf(h.name)
	all := map[string]bool{}
	for _, record := range slices.Concat(now, h.removed) {
		require.False(h, all[record], "%s is repeated, or back after its removal: %v", record, h.choices)
		all[record] = true
	}
	require.Empty(h, filter(h.rows, func(record string) bool { return !all[record] }), "rows are lost: %v", h.choices)
	h.rows = now
	h.served() // fails if an extent's file is gone
}

func (h *history) rollBack() {
	// Any of the last few snapshots of main will do, also one that an earlier rollback left behind.
	t := h.table()
	log := slices.Collect(t.SnapshotLogs())
	if id := log[len(log)-1-h.IntN(min(len(log), 4))].SnapshotID; id != t.CurrentSnapshot().SnapshotID {
		h.engine.rollBackTo(id)
	}
	now := h.rowsOf(h.name)
	h.removed = filter(slices.Concat(h.removed, h.rows), func(r string) bool { return !slices.Contains(now, r) })
}
