package wal

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// syncBuckets run from 0.1 ms to 3 s.
func syncBuckets() []float64 { return prometheus.ExponentialBuckets(0.0001, 2, 16) }

// WriterMetrics are shared by the writers that one process has in turn.
type WriterMetrics struct {
	bytes, ledgers, failures prometheus.Counter
	copies                   prometheus.Gauge
	syncs                    prometheus.Histogram
	sent                     *prometheus.CounterVec
}

// NewWriterMetrics registers the metrics with reg, which may be nil.
func NewWriterMetrics(reg prometheus.Registerer) *WriterMetrics {
	f := promauto.With(reg)
	return &WriterMetrics{
		bytes: f.NewCounter(prometheus.CounterOpts{
			Name: "tarn_wal_writer_bytes_total", Help: "Bytes appended to the WAL, counted once.",
		}),
		sent: f.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_wal_writer_sent_bytes_total", Help: "Bytes of entries sent to nodes, by the node's zone: same, other or unknown.",
		}, []string{"zone"}),
		ledgers: f.NewCounter(prometheus.CounterOpts{
			Name: "tarn_wal_writer_ledgers_total", Help: "Ledgers opened.",
		}),
		failures: f.NewCounter(prometheus.CounterOpts{
			Name: "tarn_wal_writer_node_failures_total", Help: "Times that a node of the ledger stopped answering.",
		}),
		copies: f.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_wal_writer_copies", Help: "Nodes of the ledger that are connected and keeping up.",
		}),
		syncs: f.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_wal_writer_sync_wait_seconds", Help: "Waits for a node's next sync, network included.", Buckets: syncBuckets(),
		}),
	}
}

// sentBetween returns the counter for what a broker sends to a node, given their zones.
func (m *WriterMetrics) sentBetween(broker, node string) prometheus.Counter {
	switch broker = strings.TrimSpace(broker); {
	case broker == "" || node == "":
		return m.sent.WithLabelValues("unknown")
	case strings.EqualFold(broker, node):
		return m.sent.WithLabelValues("same")
	}
	return m.sent.WithLabelValues("other")
}

type nodeMetrics struct {
	bytes, seals            prometheus.Counter
	used, capacity, ledgers prometheus.Gauge
	syncs                   prometheus.Histogram
}

func newNodeMetrics(reg prometheus.Registerer) nodeMetrics {
	f := promauto.With(reg)
	return nodeMetrics{
		bytes: f.NewCounter(prometheus.CounterOpts{
			Name: "tarn_wal_node_bytes_total", Help: "Bytes of entries written.",
		}),
		seals: f.NewCounter(prometheus.CounterOpts{
			Name: "tarn_wal_node_seals_total", Help: "Seals answered.",
		}),
		used: f.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_wal_node_used_bytes", Help: "Size of the files that hold untrimmed entries.",
		}),
		capacity: f.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_wal_node_capacity_bytes", Help: "The size at which writers must wait.",
		}),
		ledgers: f.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_wal_node_ledgers", Help: "Ledgers held.",
		}),
		syncs: f.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_wal_node_sync_seconds", Help: "Time taken by syncs of entries.", Buckets: syncBuckets(),
		}),
	}
}
