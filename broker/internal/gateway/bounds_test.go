package gateway

import (
	"fmt"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
)

func TestLagKeepsItsLargestSeries(t *testing.T) {
	lagging := func(name string, lag *int64) api.Group {
		return api.Group{Name: name, Members: 2, Topics: []api.TopicLag{{Topic: "t", Lag: lag}}}
	}
	var got []string
	for _, metric := range lagMetrics([]api.Group{
		lagging("small", new(int64(1))), lagging("unknown", nil), lagging("large", new(int64(9))),
		lagging("\xff", new(int64(99))), lagging(strings.Repeat("x", 256), new(int64(99))),
	}, 1) {
		var m dto.Metric
		require.NoError(t, metric.Write(&m))
		text := fmt.Sprint(m.GetGauge().GetValue())
		for _, label := range m.GetLabel() {
			text += " " + label.GetValue()
		}
		got = append(got, text)
	}
	require.Equal(t, []string{"9 large t", "2 large", "3"}, got)
}

func TestClockHistoryIsBounded(t *testing.T) {
	var h history
	busy, idle, stalled := ids.Topic{1}, ids.Topic{2}, ids.Topic{3}
	hour := limits.ClockHistory.Milliseconds()
	for at := int64(5000); at <= 3*hour; at += 5000 {
		h.add(busy, api.ClockReading{At: at, Stream: at, Table: at})
		h.add(idle, api.ClockReading{At: at, Stream: 1, Table: 1})
		h.add(stalled, api.ClockReading{At: at, Stream: 1, Table: 1, LagMs: at - 1})
	}
	require.Equal(t, 2*hour-5000, h.readings[busy][0].At)
	require.Len(t, h.readings[idle], 2)
	require.Equal(t, []api.ClockReading{{At: 5000, Stream: 1, Table: 1, LagMs: 4999}, {At: 3 * hour, Stream: 1, Table: 1, LagMs: 3*hour - 1}}, h.readings[stalled])

	total := 0
	for at := int64(1); at <= 200; at++ {
		for i := range 2000 {
			h.add(ids.Topic{4, byte(i), byte(i >> 8)}, api.ClockReading{At: at * 5000, Stream: at})
		}
	}
	for _, readings := range h.readings {
		total += len(readings)
	}
	require.LessOrEqual(t, total, limits.ClockReadings)
}
