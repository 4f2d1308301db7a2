package integration

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestDevKilledUnderLoadKeepsRecordsRowsAndGroupOffsets(t *testing.T) {
	t.Parallel()
	// A fast clock, so that kills land in flushes, conversions, swaps and deletes.
	dev := harness.Dev(t, "--flush-interval=200ms", "--upkeep-interval=300ms", "--gc-grace=2s")
	harness.CreateTopic(t, dev, "events", 4, harness.RawTable().With("tarn.table.hot.ms", "0"))
	harness.CreateTopic(t, dev, "plain", 2, nil)
	events := harness.StartLoad(t, dev, "events", harness.LoadConfig{Rate: 1000, Options: []kgo.Opt{harness.Eager()}})
	plain := harness.StartLoad(t, dev, "plain", harness.LoadConfig{Options: []kgo.Opt{harness.Eager()}})
	commits := startCommitter(t, dev, "readers", "plain")

	random := rand.New(rand.NewPCG(1, 2))
	for round := range 6 {
		events.Progress()
		plain.Progress()
		commits.progress()
		time.Sleep(time.Duration(random.Int64N(int64(1500 * time.Millisecond))))
		dev.Kill()
		acked := commits.hold()
		if round%2 == 1 { // again, in the middle of recovery
			dev.Launch()
			time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
			dev.Kill()
		}
		dev.Start()
		stored := commits.stored()
		require.GreaterOrEqual(t, stored, acked, "an acknowledged group offset was lost")
		require.LessOrEqual(t, stored, commits.sent.Load())
		commits.start()
	}
	events.Progress()
	commits.hold()

	plain.CheckTopic()
	events.CheckTopic()
	events.CheckTable(dev, "tarn.events")
}

// committer commits ever higher offsets of partition 0 for a group.
type committer struct {
	t            *testing.T
	admin        *kadm.Client
	group, topic string
	sent, acked  atomic.Int64
	cancel       context.CancelFunc
	running      sync.WaitGroup
}

func startCommitter(t *testing.T, target harness.Target, group, topic string) *committer {
	c := &committer{t: t, admin: harness.Admin(t, target), group: group, topic: topic}
	c.start()
	return c
}

func (c *committer) start() {
	ctx, cancel := context.WithCancel(c.t.Context())
	c.cancel = cancel
	c.running.Go(func() {
		for ctx.Err() == nil {
			var offsets kadm.Offsets
			next := c.sent.Add(1)
			offsets.AddOffset(c.topic, 0, next, -1)
			if c.admin.CommitAllOffsets(ctx, c.group, offsets) == nil {
				c.acked.Store(next)
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
}

// hold stops committing, so that no new commit can hide a lost one, and
// returns the last offset that was acknowledged.
func (c *committer) hold() int64 {
	c.cancel()
	c.running.Wait()
	return c.acked.Load()
}

func (c *committer) progress() {
	sent := c.sent.Load()
	harness.Eventually(c.t, "a commit of "+c.group, func() error {
		return harness.AtLeast(c.acked.Load(), sent+1)
	})
}

func (c *committer) stored() int64 {
	var offsets kadm.OffsetResponses
	harness.Eventually(c.t, "the offsets of "+c.group, func() (err error) {
		if offsets, err = c.admin.FetchOffsets(c.t.Context(), c.group); err != nil {
			return err
		}
		return offsets.Error()
	})
	offset, ok := offsets.Lookup(c.topic, 0)
	require.True(c.t, ok, "%s has no offset", c.group)
	return offset.At
}
