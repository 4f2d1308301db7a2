package owner

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarn/tarn/wal"
)

// Metrics outlive a run, so that a process registers them once.
type Metrics struct {
	wal                *wal.WriterMetrics
	owned, unflushed   prometheus.Gauge
	flushes, recovered prometheus.Counter
	// readBytes is by source: tail, segment or table.
	readBytes *prometheus.CounterVec
	tailBytes prometheus.Counter
}

// NewMetrics registers the write path's metrics.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	f := promauto.With(reg)
	m := &Metrics{
		wal:       wal.NewWriterMetrics(reg),
		owned:     f.NewGauge(prometheus.GaugeOpts{Name: "tarn_partitions_owned", Help: "Partitions that this broker serves."}),
		unflushed: f.NewGauge(prometheus.GaugeOpts{Name: "tarn_unflushed_bytes", Help: "Memory held by batches that are not in the bucket yet."}),
		flushes:   f.NewCounter(prometheus.CounterOpts{Name: "tarn_flushes_total", Help: "Segments that this broker flushed."}),
		recovered: f.NewCounter(prometheus.CounterOpts{Name: "tarn_recoveries_total", Help: "Dead writers that this broker recovered."}),
		readBytes: f.NewCounterVec(prometheus.CounterOpts{Name: "tarn_read_bytes_total", Help: "Bytes of batches read, by where they were."}, []string{"source"}),
	}
	m.tailBytes = m.readBytes.WithLabelValues("tail")
	return m
}
