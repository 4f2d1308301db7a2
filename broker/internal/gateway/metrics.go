package gateway

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
)

const (
	// lagReuse is how long one measurement serves scrapes.
	lagReuse = time.Second
	// scrapeWait is how long a scrape waits for a new one, before it takes the last.
	scrapeWait = time.Second
	// groupLabelBytes is the longest name of a group that gets series.
	groupLabelBytes = 255
)

var (
	lagDesc = prometheus.NewDesc("tarn_group_lag_records",
		"Offsets between a group's commits and a topic's end, for the groups that this broker coordinates.", []string{"group", "topic"}, nil)
	membersDesc = prometheus.NewDesc("tarn_group_members", "Members of the groups that this broker coordinates.", []string{"group"}, nil)
	droppedDesc = prometheus.NewDesc("tarn_group_lag_series_dropped", "Series of tarn_group_lag_records that are left out, the smallest first.", nil, nil)
)

// lagCollector measures only when it is scraped, so an idle broker stays idle.
type lagCollector struct {
	gateway *Gateway
	caller  access.Caller

	mu      sync.Mutex
	metrics []prometheus.Metric
	at      time.Time
	// measuring is closed when the measurement under way is done; nil if there is none.
	measuring chan struct{}
}

// Collector exports the lag of this broker's groups, as a caller sees them.
func (g *Gateway) Collector(caller access.Caller) prometheus.Collector {
	return &lagCollector{gateway: g, caller: caller}
}

func (c *lagCollector) Describe(out chan<- *prometheus.Desc) {
	out <- lagDesc
	out <- membersDesc
	out <- droppedDesc
}

func (c *lagCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	if c.measuring == nil && time.Since(c.at) > lagReuse {
		c.measuring = make(chan struct{})
		go c.measure()
	}
	measuring := c.measuring
	c.mu.Unlock()
	if measuring != nil {
		select {
		case <-measuring:
		case <-time.After(scrapeWait):
		}
	}
	c.mu.Lock()
	metrics := c.metrics
	c.mu.Unlock()
	for _, m := range metrics {
		out <- m
	}
}

func (c *lagCollector) measure() {
	ctx, g := access.With(context.Background(), c.caller), c.gateway
	// What cannot be measured has no series, which is truer than an old figure.
	groups, _ := g.findGroups(ctx, []int32{g.Kafka.NodeID()})
	_ = g.inspect(ctx, groups)
	brief := make([]api.Group, len(groups))
	for i, gr := range groups {
		brief[i] = gr.Group
	}
	metrics := lagMetrics(brief, limits.LagSeries)

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.measuring)
	c.metrics, c.at, c.measuring = metrics, time.Now(), nil
}

// lagMetrics keeps the series with the most lag, and those of their groups' members.
func lagMetrics(groups []api.Group, limit int) (metrics []prometheus.Metric) {
	type series struct {
		group *api.Group
		api.TopicLag
	}
	var all []series
	dropped := 0
	for i := range groups {
		gr := &groups[i]
		for _, t := range gr.Topics {
			if t.Lag == nil {
				continue
			}
			if len(gr.Name) > groupLabelBytes || !utf8.ValidString(gr.Name) {
				dropped++
			} else {
				all = append(all, series{gr, t})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b series) int { return cmp.Compare(*b.Lag, *a.Lag) })
	kept, shown := all[:min(len(all), limit)], map[*api.Group]bool{}
	for _, s := range kept {
		metrics = append(metrics, prometheus.MustNewConstMetric(lagDesc, prometheus.GaugeValue, float64(*s.Lag), s.group.Name, s.Topic))
		if !shown[s.group] {
			shown[s.group] = true
			metrics = append(metrics, prometheus.MustNewConstMetric(membersDesc, prometheus.GaugeValue, float64(s.group.Members), s.group.Name))
		}
	}
	return append(metrics, prometheus.MustNewConstMetric(droppedDesc, prometheus.GaugeValue, float64(dropped+len(all)-len(kept))))
}
