//go:build apps

package apps

import (
	"testing"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestFlinkWritesExactlyOnce(t *testing.T) {
	s := startStage(t)
	h.CreateTopic(t, s, "numbers", partitions, nil)
	h.CreateTopic(t, s, "copies", partitions, nil)
	job := h.Spawn(t, "Flink", h.Java(t, []string{"flink"}, "-Djava.io.tmpdir="+t.TempDir(),
		h.Script(t, "testdata/FlinkCopy.java"), h.Bootstrap(s), t.TempDir()))

	copies := follow(t, s, "copies", job)
	s.perform(job, "copies", numbers(t, s, "numbers"), copies.await)
	copies.requireExactlyOnce()
}
