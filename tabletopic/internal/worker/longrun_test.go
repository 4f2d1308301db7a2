package worker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// BenchmarkTenThousandCommits shows that a table levels off. A commit stands for
// a second: records' timestamps and the merger's clock move on by that much, and
// the history is cut to the same proportion. etcd and the bucket are real.
func BenchmarkTenThousandCommits(b *testing.B) {
	commits := 10_000
	if testing.Short() {
		commits = 1000
	}
	r := &longRun{cluster: newCluster(b, 1, nil), started: time.Now(), random: rand.New(rand.NewPCG(1, 1))}
	r.worker = r.newWorker()
	r.worker.mergeMemory = 32 * limits.MiB
	fmt.Println("commits  files  in past hours  MiB  manifests  snapshots  metadata KiB  extents  objects  commit ms  p99 ms  rewrites  at most")
	for r.second < commits {
		for range commits / 10 {
			r.tick()
		}
		r.report()
	}
	r.requireBothViews()
}

type longRun struct {
	*cluster
	worker  *testWorker
	random  *rand.Rand
	started time.Time
	second  int
	took    []time.Duration
	// rows has those of every data file that the table has had, by generation.
	rows [limits.MergeGenerations + 1]map[string]int64
}

// longRunStart is the start of an hour.
const longRunStart = 1_699_999_200_000

func (r *longRun) tick() {
	const records = 20
	w, base, b := r.worker, r.log(0).End, batch.NewBuilder(batch.Options{})
	for i := range int64(records) {
		value := fmt.Appendf(nil, `{"user":%d,"trace":"%016x%016x"}`, r.random.IntN(1000), r.random.Uint64(), r.random.Uint64())
		b.Add(&batch.Record{Offset: base + i, Timestamp: longRunStart + int64(r.second)*1000, Value: value})
	}
	r.flush(0, extent.Slice{Stable: base + records}, r.expect(0, b.Finish()))
	w.must(w.convert)
	started := time.Now()
	w.must(w.commit)
	r.took = append(r.took, time.Since(started))

	r.second++
	if w.ahead += time.Second; r.second%8 == 0 {
		r.noteFiles()
		w.must(w.merge, w.commit, w.swap)
		require.NoError(r, r.broker.Fold(r.Context(), r.broker.ID()))
	}
	if r.second%500 == 0 {
		// Ten minutes of these seconds.
		history := 600 * time.Since(r.started) / time.Duration(r.second)
		r.set("tarn.table.history.ms", fmt.Sprint(history.Milliseconds()))
		w.must(w.tidy, w.collect)
	}
}

func (r *longRun) noteFiles() {
	dir := r.worker.sides()[0].dir
	for _, e := range r.listed(table.MainBranch) {
		name, err := layout.NameOf(r.bucket, e.FilePath())
		require.NoError(r, err)
		generation := dir.Generation(name)
		if r.rows[generation] == nil {
			r.rows[generation] = map[string]int64{}
		}
		r.rows[generation][name] = e.Count()
	}
}

func (r *longRun) report() {
	r.worker.cycle()
	r.noteFiles()
	t, files := r.table(), r.listed(table.MainBranch)
	var size, past, rewritten, deepest, extents int64
	for _, e := range files {
		if size += e.FileSizeBytes(); newestOf(t)(e)/3_600_000 < (longRunStart+int64(r.second)*1000)/3_600_000 {
			past++
		}
	}
	for generation, files := range r.rows[1:] {
		for _, rows := range files {
			rewritten, deepest = rewritten+rows, int64(generation+1)
		}
	}
	for _, err := range r.log(0).Extents(r.Context(), 0, r.log(0).End) {
		require.NoError(r, err)
		extents++
	}
	encoded, err := json.Marshal(t.Metadata)
	require.NoError(r, err)
	list, err := layout.GetMetadata(r.Context(), r.bucket, t.CurrentSnapshot().ManifestList)
	require.NoError(r, err)
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(list))
	require.NoError(r, err)
	slices.Sort(r.took)
	ms := func(percent int) float64 { return r.took[len(r.took)*percent/100].Seconds() * 1000 }
	fmt.Printf("%7d %6d %14d %4.1f %10d %10d %13d %8d %8d %10.1f %7.1f %9.2f %8d\n", r.second, len(files), past, float64(size)/limits.MiB,
		len(manifests), len(t.Snapshots()), len(encoded)/limits.KiB, extents, len(r.files("")), ms(50), ms(99),
		float64(rewritten)/float64(len(r.committed)), deepest)
	r.took = nil
}
