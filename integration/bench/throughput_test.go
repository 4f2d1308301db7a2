//go:build bench

package bench

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/limits"
)

const (
	speedPartitions = 6
	latencyRate     = 2000 // records a second
)

// speed is one broker's figures.
type speed struct {
	produce, consume       float64 // MiB/s
	produceCPU, consumeCPU float64 // the broker's seconds per GiB
	acks, deliveries       []time.Duration
}

// Tarn syncs each write before it acknowledges it, and a stock Kafka does not.
// So Kafka is measured both ways.
func TestSpeedBesideKafka(t *testing.T) {
	bytes := sized(limits.GiB, 64*limits.MiB)
	s := newSheet(t, "tarn dev beside one Apache Kafka broker: franz-go, idempotent, %d partitions, 1 KiB records;\n"+
		"throughput over %.0f MiB, latency at %d records/s", speedPartitions, mib(bytes), latencyRate)

	dev := harness.Dev(t)
	warmUp(t, dev, bytes/2)
	tarn := measureSpeed(t, dev, dev.Process, "stock", nil, bytes)
	dev.Kill()

	broker := harness.StartKafka(t, harness.KafkaConfig{Fast: true})
	warmUp(t, broker, bytes/2)
	stock := measureSpeed(t, broker, broker.Process, "stock", nil, bytes)
	synced := measureSpeed(t, broker, broker.Process, "synced", harness.Configs{"flush.messages": "1"}, bytes)

	s.row("", "Tarn", "Kafka", "Tarn/Kafka", "Kafka, syncing", "Tarn/syncing")
	row := func(name string, figure func(speed) float64) {
		s.row(name, figure(tarn), figure(stock), figure(tarn)/figure(stock), figure(synced), figure(tarn)/figure(synced))
	}
	ms := func(samples []time.Duration, p float64) float64 { return percentile(samples, p).Seconds() * 1000 }
	row("produce, MiB/s", func(f speed) float64 { return f.produce })
	row("consume, MiB/s", func(f speed) float64 { return f.consume })
	row("produce, broker CPU s/GiB", func(f speed) float64 { return f.produceCPU })
	row("consume, broker CPU s/GiB", func(f speed) float64 { return f.consumeCPU })
	row("acknowledgement p50, ms", func(f speed) float64 { return ms(f.acks, 50) })
	row("acknowledgement p99, ms", func(f speed) float64 { return ms(f.acks, 99) })
	row("producer to consumer p50, ms", func(f speed) float64 { return ms(f.deliveries, 50) })
	row("producer to consumer p99, ms", func(f speed) float64 { return ms(f.deliveries, 99) })
}

// warmUp runs every measured path once, for the sake of the JVM's compiler.
func warmUp(t *testing.T, target harness.Target, bytes int) {
	harness.CreateTopic(t, target, "warm-up", speedPartitions, nil)
	blast(t, target, "warm-up", bytes)
	drain(t, target, bytes/recordBytes, kgo.ConsumeTopics("warm-up"))
	measureLatency(t, target, "warm-up-latency", nil)
}

func measureSpeed(t *testing.T, target harness.Target, broker *harness.Process, topic string, configs harness.Configs, bytes int) speed {
	var f speed
	f.acks, f.deliveries = measureLatency(t, target, topic+"-latency", configs)

	harness.CreateTopic(t, target, topic, speedPartitions, configs)
	gib := float64(bytes) / limits.GiB
	idle := cpuSeconds(t, broker)
	f.produce = mib(bytes) / blast(t, target, topic, bytes).Seconds()
	produced := cpuSeconds(t, broker)
	read, took := drain(t, target, bytes/recordBytes, kgo.ConsumeTopics(topic))
	require.Equal(t, bytes, read)
	f.consume = mib(bytes) / took.Seconds()
	f.produceCPU, f.consumeCPU = (produced-idle)/gib, (cpuSeconds(t, broker)-produced)/gib
	return f
}

// measureLatency leaves out the first second, in which clients connect.
func measureLatency(t *testing.T, target harness.Target, topic string, configs harness.Configs) (acks, deliveries []time.Duration) {
	records := latencyRate * sized(9, 2)
	harness.CreateTopic(t, target, topic, speedPartitions, configs)
	consumer := harness.Client(t, target, kgo.ConsumeTopics(topic))
	defer consumer.Close()
	load := harness.StartLoad(t, target, topic, harness.LoadConfig{Rate: latencyRate, ValueBytes: recordBytes, MaxRecords: records, Options: prompt()})

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	arrived := make([]time.Time, records)
	for left := records; left > 0; {
		fetches, now := consumer.PollFetches(ctx), time.Now()
		require.NoError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			number, err := strconv.Atoi(string(r.Key))
			require.NoError(t, err)
			arrived[number] = now
			left--
		}
	}
	for _, ack := range slices.DeleteFunc(load.Stop(), func(a harness.Ack) bool { return a.Number < latencyRate }) {
		acks = append(acks, ack.Acked.Sub(ack.Sent))
		deliveries = append(deliveries, arrived[ack.Number].Sub(ack.Sent))
	}
	return acks, deliveries
}
