//go:build apps

package apps

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestSparkStreamsFromItsCheckpoint(t *testing.T) {
	s := startStage(t)
	h.CreateTopic(t, s, "numbers", partitions, nil)
	h.CreateTopic(t, s, "copies", partitions, nil)
	job := h.Spawn(t, "Spark", h.Command{
		Path: h.Peer(t, "spark", "bin", "python"),
		Args: []string{"-u", h.Script(t, "testdata/spark_copy.py"), h.Bootstrap(s), h.Peer(t, "spark", "lib"), t.TempDir()},
		Env:  []string{"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_DIRS=" + t.TempDir(), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"},
	})

	// Spark's sink repeats the micro-batch that it was killed in, and no more:
	// the first act has its own, which the checkpoint must cover.
	copies := follow(t, s, "copies", job)
	s.perform(job, "numbers", numbers(t, s, "numbers"), func(n int) {
		copies.await(n)
		if n == act {
			job.WaitFor(fmt.Sprint("checkpointed ", act, " records"))
		}
	})
	for n := range act {
		require.Equal(t, 1, copies.seen[n], "copies of record %d", n)
	}
}
