package status

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
)

type gauge struct {
	desc  *prometheus.Desc
	value func(*api.TableStatus) float64
}

func newGauge(name, help string, labels prometheus.Labels, value func(*api.TableStatus) float64) gauge {
	return gauge{prometheus.NewDesc(name, help, []string{"table"}, labels), value}
}

const filesHelp = "Files in the table's current snapshot."

var gauges = []gauge{
	newGauge("tarn_table_lag_seconds", "Age of the oldest flushed record that the table lacks.", nil,
		func(s *api.TableStatus) float64 { return seconds(s.LagMs) }),
	newGauge("tarn_table_lag_offsets", "Flushed offsets that the table lacks.", nil,
		func(s *api.TableStatus) float64 { return float64(s.LagOffsets) }),
	newGauge("tarn_table_freshness_seconds", "The lag that tarn.table.freshness.ms allows.", nil,
		func(s *api.TableStatus) float64 { return seconds(s.FreshnessMs) }),
	newGauge("tarn_table_stalled", "1 while the table cannot go on; `tarn table status` has the reason.", nil,
		func(s *api.TableStatus) float64 { return one(s.State == api.TableStalled) }),
	newGauge("tarn_table_throttled", "1 while the lag is past tarn.table.max.lag.ms.", nil,
		func(s *api.TableStatus) float64 { return one(s.Throttled) }),
	newGauge("tarn_table_pending_rounds", "Rounds that wait for the catalog.", nil,
		func(s *api.TableStatus) float64 { return float64(s.PendingRounds) }),
	newGauge("tarn_table_snapshot_age_seconds", "Age of the table's current snapshot. It grows while the topic is idle.", nil,
		func(s *api.TableStatus) float64 { return seconds(s.Contents.SnapshotAgeMs) }),
	newGauge("tarn_table_rows", "Rows in the table.", nil,
		func(s *api.TableStatus) float64 { return float64(s.Contents.Rows) }),
	newGauge("tarn_table_dead_letters", "Rows in the table's dead-letter table.", nil,
		func(s *api.TableStatus) float64 { return float64(s.DeadLetters.Rows) }),
	newGauge("tarn_table_bytes", "Size of the files in the table's current snapshot.", nil,
		func(s *api.TableStatus) float64 { return float64(s.Contents.Bytes) }),
	newGauge("tarn_table_files", filesHelp, prometheus.Labels{"kind": "data"},
		func(s *api.TableStatus) float64 { return float64(s.Contents.DataFiles) }),
	newGauge("tarn_table_files", filesHelp, prometheus.Labels{"kind": "delete"},
		func(s *api.TableStatus) float64 { return float64(s.Contents.DeleteFiles) }),
}

func seconds(ms int64) float64 { return float64(ms) / 1000 }

func one(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// collector works the gauges out at each scrape, so that they move even when no step does.
type collector struct {
	*Reporter
	commits func(table string) bool

	mu sync.Mutex
	// states are the last that etcd gave.
	states map[metadata.TableKey]*metadata.TableState
}

// Collector returns the gauges of the tables that this process commits, so that
// each table has one series. While no worker runs it returns those of all.
func (r *Reporter) Collector(commits func(table string) bool) prometheus.Collector {
	return &collector{Reporter: r, commits: commits}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, g := range gauges {
		out <- g.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	orphaned, mine := !c.hasWorker(), map[*metadata.Topic]bool{}
	for _, topic := range c.Store.Topics() {
		if t := topic.Settings.Table; t.On() && (orphaned || c.commits(t.Name)) {
			mine[topic] = true
		}
	}
	if len(mine) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	// No table moves without etcd, so its last word stays true.
	if states, err := c.Store.TableStates(ctx); err == nil {
		c.states = states
	} else if c.states == nil {
		return
	}
	for _, s := range c.each(context.Background(), c.states, func(topic *metadata.Topic) bool { return mine[topic] }) {
		for _, g := range gauges {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.value(s), s.Table)
		}
	}
}
