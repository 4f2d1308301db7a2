package rows

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics count what conversion could not do in the best way, by topic.
type Metrics struct{ rawCopies, overflows, truncates *prometheus.CounterVec }

// NewMetrics registers the metrics.
func NewMetrics(r prometheus.Registerer) *Metrics {
	counter := func(name, help string) *prometheus.CounterVec {
		return promauto.With(r).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"topic"})
	}
	return &Metrics{
		rawCopies: counter("tarn_table_raw_copies_total", "Rows that keep a copy of part or all of their value, because their columns and shape would not rebuild it."),
		overflows: counter("tarn_table_overflow_values_total", "JSON values that fit no column and went to _kafka_overflow."),
		truncates: counter("tarn_table_unapplied_truncates_total", "Debezium events for a TRUNCATE. Each leaves the table with rows that its source no longer has."),
	}
}

func (m *Metrics) add(topic string, rawCopies, overflows, truncates int) {
	if m != nil {
		m.rawCopies.WithLabelValues(topic).Add(float64(rawCopies))
		m.overflows.WithLabelValues(topic).Add(float64(overflows))
		m.truncates.WithLabelValues(topic).Add(float64(truncates))
	}
}
