package harness

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Metrics is one scrape.
type Metrics []Sample

// Sample is one line of a scrape.
type Sample struct {
	Name   string
	Labels string // as scraped: op="put",outcome="ok"
	Value  float64
}

// Metrics scrapes the node.
func (n *Node) Metrics() Metrics {
	n.t.Helper()
	return Scrape(n.t, n.HTTP)
}

// Scrape reads /metrics at HOST:PORT.
func Scrape(t testing.TB, addr string) Metrics {
	t.Helper()
	body, err := Get("http://" + addr + "/metrics")
	require.NoError(t, err)
	var m Metrics
	for line := range strings.Lines(string(body)) {
		space := strings.LastIndexByte(line, ' ')
		if line[0] == '#' || space < 0 {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		require.NoError(t, err, line)
		name, labels, _ := strings.Cut(line[:space], "{")
		m = append(m, Sample{name, strings.TrimSuffix(labels, "}"), value})
	}
	return m
}

// Sum adds the samples of a metric that have all the labels, each written
// "op=put". A counter that was never touched has no sample, and sums to zero.
func (m Metrics) Sum(name string, labels ...string) float64 {
	var sum float64
	for _, s := range m {
		if s.Name == name && !slices.ContainsFunc(labels, s.lacks) {
			sum += s.Value
		}
	}
	return sum
}

func (s Sample) lacks(label string) bool {
	key, value, _ := strings.Cut(label, "=")
	return !strings.Contains(","+s.Labels, ","+key+"="+strconv.Quote(value))
}
