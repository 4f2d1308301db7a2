package owner

import (
	"sync/atomic"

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
	limit     prometheus.Gauge
	// current is the owner of this run.
	current atomic.Pointer[Owner]
}

// NewMetrics registers the write path's metrics.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	f := promauto.With(reg)
	m := &Metrics{
		wal:       wal.NewWriterMetrics(reg),
		owned:     f.NewGauge(prometheus.GaugeOpts{Name: "tarn_partitions_owned", Help: "Partitions that this broker serves."}),
		unflushed: f.NewGauge(prometheus.GaugeOpts{Name: "tarn_unflushed_bytes", Help: "Memory held by batches that are not in the bucket yet."}),
		limit:     f.NewGauge(prometheus.GaugeOpts{Name: "tarn_unflushed_limit_bytes", Help: "The bound on that memory. Producers wait at seven eighths of it."}),
		flushes:   f.NewCounter(prometheus.CounterOpts{Name: "tarn_flushes_total", Help: "Segments that this broker flushed."}),
		recovered: f.NewCounter(prometheus.CounterOpts{Name: "tarn_recoveries_total", Help: "Dead writers that this broker recovered."}),
		readBytes: f.NewCounterVec(prometheus.CounterOpts{Name: "tarn_read_bytes_total", Help: "Bytes of batches read, by where they were."}, []string{"source"}),
	}
	m.tailBytes = m.readBytes.WithLabelValues("tail")
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "tarn_unflushed_age_seconds", Help: "Age of the oldest batch that is not in the bucket yet."}, func() float64 {
		if o := m.current.Load(); o != nil {
			return o.unflushedAge().Seconds()
		}
		return 0
	})
	return m
}
