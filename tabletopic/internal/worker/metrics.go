package worker

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarn/tarn/tabletopic/internal/rows"
)

// Metrics are one process's, and outlive its writers.
type Metrics struct {
	conversion                                  *rows.Metrics
	rounds, readBytes, commits, rows, collected *prometheus.CounterVec
	lag, pending, hot, failing, unbound         *prometheus.GaugeVec
	commitSeconds                               prometheus.Histogram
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
		conversion: rows.NewMetrics(r),
		rounds:     counter("tarn_table_rounds_total", "Rounds that this worker recorded."),
		readBytes:  counter("tarn_table_converted_bytes_total", "Bytes of the log in those rounds."),
		commits:    counter("tarn_table_commits_total", "Snapshots that this worker added."),
		rows:       counter("tarn_table_committed_rows_total", "Rows in those snapshots."),
		collected:  counter("tarn_table_collected_files_total", "Files that this worker deleted because nothing needed them."),
		lag:        gauge("tarn_table_lag_offsets", "Flushed offsets that the table lacks, as its committer sees them."),
		pending:    gauge("tarn_table_pending_rounds", "Rounds that wait for the catalog."),
		hot:        gauge("tarn_table_hot_rounds", "Rounds that wait out tarn.table.hot.ms."),
		failing:    gauge("tarn_table_failing", "1 while a step keeps failing; the log has the reason.", "step"),
		unbound:    gauge("tarn_table_unused_partition_fields", "Fields of tarn.table.partition.by that fit no column."),
		commitSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_table_commit_seconds", Help: "Time to write a snapshot and commit it.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 12),
		}),
	}
}

// forgetProgress drops the gauges that only a table's committer reports.
func (m *Metrics) forgetProgress(table string) {
	for _, g := range []*prometheus.GaugeVec{m.lag, m.pending, m.hot} {
		g.DeleteLabelValues(table)
	}
}

func (m *Metrics) forget(table string) {
	m.forgetProgress(table)
	m.unbound.DeleteLabelValues(table)
	m.failing.DeletePartialMatch(prometheus.Labels{"table": table})
}
