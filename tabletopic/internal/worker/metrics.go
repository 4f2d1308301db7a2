package worker

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// Metrics are one process's, and outlive its writers.
type Metrics struct {
	upkeep                                      upkeepMetrics
	conversion                                  *rows.Metrics
	rounds, readBytes, commits, rows, collected *prometheus.CounterVec
	failedCommits, deadLetters                  *prometheus.CounterVec
	hot, failing, unbound                       *prometheus.GaugeVec
	commitSeconds                               prometheus.Histogram
	// committing has the names of the tables whose committer is in this process.
	committing sync.Map
}

// NewMetrics registers the worker's metrics.
func NewMetrics(r prometheus.Registerer) *Metrics {
	with := promauto.With(r)
	counter := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"table"})
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"table"}, labels...))
	}
	return &Metrics{
		upkeep:        newUpkeepMetrics(r),
		conversion:    rows.NewMetrics(r),
		rounds:        counter("tarn_table_rounds_total", "Rounds that this worker recorded."),
		readBytes:     counter("tarn_table_converted_bytes_total", "Bytes of the log in those rounds."),
		commits:       counter("tarn_table_commits_total", "Snapshots that this worker added."),
		rows:          counter("tarn_table_committed_rows_total", "Rows in those snapshots."),
		collected:     counter("tarn_table_collected_files_total", "Files that this worker deleted because nothing needed them."),
		failedCommits: counter("tarn_table_failed_commits_total", "Tries at getting records into the table that failed, in conversion or in the commit."),
		deadLetters:   counter("tarn_table_dead_letters_total", "Dead letters that this worker committed."),
		hot:           gauge("tarn_table_hot_rounds", "Rounds that wait out tarn.table.hot.ms."),
		failing:       gauge("tarn_table_failing", "1 while a step keeps failing; `tarn table status` has the reason.", "step"),
		unbound:       gauge("tarn_table_unused_partition_fields", "Fields of tarn.table.partition.by that fit no column."),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_table_commit_seconds", Help: "Time to write a snapshot and commit it.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 12),
		}),
	}
}

// Commits reports whether the table's committer is in this process.
func (m *Metrics) Commits(table string) bool {
	_, ok := m.committing.Load(table)
	return ok
}

// observe takes the outcome of a step.
func (m *Metrics) observe(table, step string, err error, committer bool) {
	// Counters start at 0, or the first increase would not show.
	failed, failing := m.failedCommits.WithLabelValues(table), 0.0
	m.deadLetters.WithLabelValues(table)
	if err != nil {
		// A catalog that is down stops a round before it gets as far as its commit.
		if failing = 1; step == "commit" || step == "convert" {
			failed.Inc()
		}
	}
	m.failing.WithLabelValues(table, step).Set(failing)
	if committer {
		m.committing.Store(table, true)
	}
}

// forgetProgress drops the gauges that only a table's committer reports.
func (m *Metrics) forgetProgress(table string) {
	m.committing.Delete(table)
	m.hot.DeleteLabelValues(table)
}

// forget drops a table's series, so that their number follows that of the tables.
func (m *Metrics) forget(table string) {
	m.forgetProgress(table)
	m.unbound.DeleteLabelValues(table)
	m.failing.DeletePartialMatch(prometheus.Labels{"table": table})
	for _, c := range []*prometheus.CounterVec{m.rounds, m.readBytes, m.commits, m.rows, m.collected, m.failedCommits, m.deadLetters} {
		c.DeleteLabelValues(table)
		c.DeleteLabelValues(table + settings.DeadLetterSuffix)
	}
}
