package integration

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// briskUpkeep makes minutes of background work pass in a second.
var briskUpkeep = []string{"--flush-interval=20ms", "--upkeep-interval=200ms", "--gc-grace=500ms"}

// writeSegment produces n incompressible records of 1000 bytes to partition 0, and waits for their flush.
func writeSegment(t *testing.T, dev *h.Node, topic string, n int, timestamp time.Time) []*kgo.Record {
	t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: make([]byte, 1000), Timestamp: timestamp}
		_, _ = rand.Read(records[i].Value) // it never fails
	}
	h.Produce(t, dev, records)
	h.Eventually(t, "the flush", func() error { return h.AtMost(dev.Metrics().Sum("tarn_unflushed_bytes"), 0) })
	return records
}

// requireLog requires partition 0 to hold exactly want.
func requireLog(t *testing.T, target h.Target, topic string, want []*kgo.Record) {
	t.Helper()
	got := h.ReadTopic(t, target, topic)[0]
	require.Equal(t, len(want), len(got))
	for i, r := range got {
		require.Equal(t, want[i].Offset, r.Offset)
		require.Equal(t, want[i].Value, r.Value)
	}
}

func awaitSegmentBytes(t *testing.T, dev *h.Node, most int64) {
	t.Helper()
	h.Eventually(t, "the bucket to shrink", func() error { return h.AtMost(dev.Bucket().Bytes("segments/"), most) })
}

func TestRetentionDropsOldRecordsAndTheirBytes(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, briskUpkeep...)
	// A segment.ms of 1 keeps flushes from being merged, so each goes or stays alone.
	h.CreateTopic(t, dev, "aged", 1, h.Configs{"retention.ms": "3600000", "segment.ms": "1"})
	h.CreateTopic(t, dev, "sized", 1, h.Configs{"retention.bytes": "150000", "segment.ms": "1"})
	writeSegment(t, dev, "aged", 300, time.Now().Add(-2*time.Hour))
	young := writeSegment(t, dev, "aged", 10, time.Now())
	var sized []*kgo.Record
	for range 6 {
		sized = append(sized, writeSegment(t, dev, "sized", 100, time.Now())...)
	}
	awaitSegmentBytes(t, dev, 270_000)
	h.Eventually(t, "retention by size", func() error { return h.AtLeast(h.StartOffsets(t, dev, "sized")[0], 350) })

	dev.Restart()
	requireLog(t, dev, "aged", young)
	start := h.StartOffsets(t, dev, "sized")[0]
	require.LessOrEqual(t, start, int64(452), "retention.bytes is the least that is kept")
	requireLog(t, dev, "sized", sized[start:])
}

func TestEmptiedLogKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	ctx, dev := h.Context(t), h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "trimmed", 1, nil)
	admin, records := h.Admin(t, dev), writeSegment(t, dev, "trimmed", 50, time.Now())
	deleteTo := func(offset int64) kadm.DeleteRecordsResponse {
		results, err := admin.DeleteRecords(ctx, kadm.OffsetsList{{Topic: "trimmed", At: offset}}.Offsets())
		require.NoError(t, err)
		return results["trimmed"][0]
	}
	require.ErrorIs(t, deleteTo(51).Err, kerr.OffsetOutOfRange)
	require.EqualValues(t, 17, deleteTo(17).LowWatermark)
	require.EqualValues(t, 17, deleteTo(5).LowWatermark, "the start never goes back")
	dev.Kill()
	dev.Start()
	requireLog(t, dev, "trimmed", records[17:])

	require.EqualValues(t, 50, deleteTo(-1).LowWatermark)
	awaitSegmentBytes(t, dev, 0)
	dev.Kill()
	dev.Start()
	more := writeSegment(t, dev, "trimmed", 1, time.Now())
	require.EqualValues(t, 50, more[0].Offset)
	requireLog(t, dev, "trimmed", more)
}

func TestSmallSegmentsAreMergedAndADeletedTopicLeavesThem(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "kept", 1, nil)
	h.CreateTopic(t, dev, "dropped", 1, nil)
	kept := h.StartLoad(t, dev, "kept", h.LoadConfig{Rate: 200})
	dropped := h.StartLoad(t, dev, "dropped", h.LoadConfig{Rate: 200, ValueBytes: 2000})
	h.Eventually(t, "many flushes", func() error { return h.AtLeast(dev.Metrics().Sum("tarn_flushes_total"), 80) })
	dropped.Stop()
	records := int64(len(kept.Stop()))
	flushes := int(dev.Metrics().Sum("tarn_flushes_total"))
	h.Eventually(t, "merging", func() error { return h.AtMost(len(dev.Bucket().Objects("segments/")), flushes/3) })

	_, err := h.Admin(t, dev).DeleteTopic(h.Context(t), "dropped")
	require.NoError(t, err)
	awaitSegmentBytes(t, dev, 400*records)
	dev.Restart()
	kept.CheckTopic()
	h.CreateTopic(t, dev, "dropped", 1, nil)
	require.Equal(t, map[int32]int64{0: 0}, h.EndOffsets(t, dev, "dropped"))
}

func TestCollectorTakesOnlyTarnsOwnOrphans(t *testing.T) {
	t.Parallel()
	dev := h.Dev(t, briskUpkeep...)
	h.CreateTopic(t, dev, "live", 1, nil)
	records := writeSegment(t, dev, "live", 3, time.Now())
	dev.Kill()

	const deadWriters, futureWriters = "segments/0000000001-000000999999", "segments/0000999999-000000000001"
	orphans := []string{deadWriters, deadWriters + ".tarn-upload-ABCDEFGH"}
	strangers := []string{futureWriters, deadWriters + ".bak", "segments/1-999999", "segments/notes.txt", "notes.txt"}
	for _, name := range append(orphans, strangers...) {
		require.NoError(t, os.WriteFile(filepath.Join(dev.Bucket().Dir, name), []byte("x"), 0o644))
	}
	dev.Start()
	h.Eventually(t, "the orphans to go", func() error {
		objects := dev.Bucket().Objects("")
		for _, name := range orphans {
			if objects[name] > 0 {
				return fmt.Errorf("%s is still there", name)
			}
		}
		return nil
	})
	for _, name := range strangers {
		require.Contains(t, dev.Bucket().Objects(""), name)
	}
	requireLog(t, dev, "live", records)
}
