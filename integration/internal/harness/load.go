package harness

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// LoadConfig shapes a load. Zero values get the defaults shown.
type LoadConfig struct {
	Rate       int // records a second: 500
	ValueBytes int // 100, and incompressible
	MaxRecords int // after which the load ends by itself: 200,000
	Options    []kgo.Opt
}

// Load is an idempotent producer with default settings that writes numbered
// records to a topic's partitions in turn, and remembers what it was told.
// It must be the topic's only producer.
type Load struct {
	t          testing.TB
	target     Target
	topic      string
	partitions int
	cfg        LoadConfig
	client     *kgo.Client
	stop       context.CancelFunc
	stopped    chan struct{}

	mu      sync.Mutex
	sent    int
	acks    []Ack
	highest map[int32]int // the last number acknowledged in each partition
	failure error
}

// Ack is one acknowledged record.
type Ack struct {
	Number      int
	Partition   int32
	Offset      int64
	Sent, Acked time.Time
}

// StartLoad starts producing to a topic that exists.
func StartLoad(t testing.TB, target Target, topic string, cfg LoadConfig) *Load {
	t.Helper()
	cfg.Rate = cmp.Or(cfg.Rate, 500)
	cfg.ValueBytes = cmp.Or(cfg.ValueBytes, 100)
	cfg.MaxRecords = cmp.Or(cfg.MaxRecords, 200_000)
	ctx, stop := context.WithCancel(t.Context())
	l := &Load{
		t: t, target: target, topic: topic, cfg: cfg, stop: stop,
		partitions: len(EndOffsets(t, target, topic)),
		client:     Client(t, target, append(cfg.Options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...),
		stopped:    make(chan struct{}),
		highest:    map[int32]int{},
	}
	go l.run(ctx)
	return l
}

func (l *Load) run(ctx context.Context) {
	defer close(l.stopped)
	start := time.Now()
	for number := 0; number < l.cfg.MaxRecords && ctx.Err() == nil; number++ {
		time.Sleep(time.Until(start.Add(time.Duration(number) * time.Second / time.Duration(l.cfg.Rate))))
		l.mu.Lock()
		l.sent++
		l.mu.Unlock()
		sent := time.Now()
		// The test's context, so that stopping abandons no record.
		l.client.Produce(l.t.Context(), l.record(number), func(r *kgo.Record, err error) {
			l.mu.Lock()
			defer l.mu.Unlock()
			if err != nil {
				l.failure = cmp.Or(l.failure, fmt.Errorf("record %d, for partition %d: %w", number, r.Partition, err))
				return
			}
			l.acks = append(l.acks, Ack{number, r.Partition, r.Offset, sent, time.Now()})
			l.highest[r.Partition] = number
		})
	}
}

// record is a function of the number alone, so the checks can make it again.
func (l *Load) record(number int) *kgo.Record {
	random := rand.NewPCG(uint64(number), 0)
	value := make([]byte, l.cfg.ValueBytes)
	for i := range value {
		value[i] = byte(random.Uint64())
	}
	return &kgo.Record{Topic: l.topic, Partition: int32(number % l.partitions), Key: []byte(strconv.Itoa(number)), Value: value}
}

// Acks lists the acknowledgements so far, in their order of arrival.
func (l *Load) Acks() []Ack {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.acks)
}

// Progress waits until every partition has acknowledged a record that was
// sent after the call.
func (l *Load) Progress() {
	l.t.Helper()
	l.mu.Lock()
	sent := l.sent
	l.mu.Unlock()
	Eventually(l.t, "acknowledgements on "+l.topic, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		require.NoError(l.t, l.failure)
		for partition := range int32(l.partitions) {
			if highest, ok := l.highest[partition]; !ok || highest < sent {
				return fmt.Errorf("partition %d is at record %d, of %d sent", partition, highest, l.sent)
			}
		}
		return nil
	})
}

// Stop ends the load, and requires every record to be acknowledged.
func (l *Load) Stop() []Ack {
	l.t.Helper()
	l.stop()
	Eventually(l.t, "the last acknowledgements on "+l.topic, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		require.NoError(l.t, l.failure)
		select {
		case <-l.stopped:
			if len(l.acks) == l.sent {
				return nil
			}
		default:
		}
		return fmt.Errorf("%d of %d have come", len(l.acks), l.sent)
	})
	return l.Acks()
}

// CheckTopic stops the load, and requires the topic to hold each record once,
// in the order of sending, unchanged, and at the offset that was acknowledged.
func (l *Load) CheckTopic() {
	l.t.Helper()
	acks := l.Stop()
	var rows []Row
	for _, records := range ReadTopic(l.t, l.target, l.topic) {
		for _, r := range records {
			rows = append(rows, Row{Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value})
		}
	}
	require.NoError(l.t, l.compare(acks, rows), "in the topic %s", l.topic)
}

// CheckTable stops the load, waits for the table to catch up, and requires
// the same of its rows as CheckTopic does of records.
func (l *Load) CheckTable(tarn Tarn, table string) {
	l.t.Helper()
	acks := l.Stop()
	require.NoError(l.t, l.compare(acks, WaitRows(l.t, tarn, table, len(acks))), "in the table %s", table)
}

// compare takes rows that are in offset order within each partition.
func (l *Load) compare(acks []Ack, rows []Row) error {
	if len(acks) == 0 {
		return fmt.Errorf("nothing was produced to %s", l.topic)
	}
	offsets := make([]int64, len(acks))
	for _, ack := range acks {
		offsets[ack.Number] = ack.Offset
	}
	seen := map[int32]int{}
	for _, row := range rows {
		number := seen[row.Partition]*l.partitions + int(row.Partition)
		seen[row.Partition]++
		at := fmt.Sprintf("partition %d, offset %d", row.Partition, row.Offset)
		switch want := l.record(number); {
		case number >= len(acks):
			return fmt.Errorf("%s holds record %s, after the last one that was sent", at, row.Key)
		case !bytes.Equal(row.Key, want.Key):
			return fmt.Errorf("%s holds record %s, where %d is due", at, row.Key, number)
		case row.Offset != offsets[number]:
			return fmt.Errorf("%s holds record %d, which was acknowledged at offset %d", at, number, offsets[number])
		case !bytes.Equal(row.Value, want.Value):
			return fmt.Errorf("%s holds record %d with another value", at, number)
		}
	}
	if len(rows) != len(acks) {
		return fmt.Errorf("%d of %d acknowledged records are there; by partition: %v", len(rows), len(acks), seen)
	}
	return nil
}
