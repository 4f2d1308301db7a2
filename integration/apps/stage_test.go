//go:build apps

package apps

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

const (
	partitions = 3
	// A program gets three acts of records: one to show that it works, one that
	// it is killed in, and one written while it is down.
	act = 300
)

// A stage is a cluster that loses a broker while a program is down.
type stage struct {
	h.Target
	t *testing.T
	// killOwner kills the broker that owns a topic's first partition.
	killOwner func(topic string)
}

func startStage(t *testing.T) *stage {
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 3, WALNodes: 3})
	return &stage{Target: cluster, t: t, killOwner: func(topic string) { cluster.Owner(topic, 0).Kill() }}
}

// perform runs a program through the three acts. It calls write with a range of
// numbers to give them to the program, and await with how many must be through.
func (s *stage) perform(program *h.Process, output string, write func(from, to int), await func(n int)) {
	write(0, act)
	await(act)
	write(act, 2*act)
	program.Kill()
	s.killOwner(output)
	write(2*act, 3*act)
	program.Start() // with the dead broker still among its seeds
	await(3 * act)
}

// numbers writes records whose values count up, spread over the partitions.
func numbers(t *testing.T, target h.Target, topic string) func(from, to int) {
	return func(from, to int) {
		var records []*kgo.Record
		for n := from; n < to; n++ {
			value := []byte(strconv.Itoa(n))
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(n % partitions), Key: value, Value: value})
		}
		h.Produce(t, target, records)
	}
}

// A tally follows a topic's committed records, and counts each number in them.
type tally struct {
	program *h.Process
	client  *kgo.Client
	number  func(*kgo.Record) int
	t       *testing.T
	seen    map[int]int
}

func follow(t *testing.T, target h.Target, topic string, program *h.Process) *tally {
	return &tally{
		t: t, program: program, seen: map[int]int{},
		client: h.Client(t, target, h.Eager(), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())),
		number: func(r *kgo.Record) int {
			n, err := strconv.Atoi(string(r.Value))
			require.NoError(t, err)
			return n
		},
	}
}

// await reads until the numbers below n have all come. A repeat that a restart
// caused lies before the last of them in its partition, so it is counted.
func (c *tally) await(n int) {
	c.program.Eventually("deliver "+strconv.Itoa(n)+" records", func() error {
		for r := range c.client.PollFetches(nil).RecordsAll() { //nolint:staticcheck // no context: take what is buffered
			number := c.number(r)
			require.True(c.t, number >= 0 && number < 3*act, "%s made up %d", c.program.Name, number)
			c.seen[number]++
		}
		return h.AtLeast(len(c.seen), n)
	})
}

func (c *tally) requireExactlyOnce() {
	for n := range 3 * act {
		require.Equal(c.t, 1, c.seen[n], "copies of record %d", n)
	}
}
