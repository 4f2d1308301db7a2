//go:build apps

package apps

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func TestStreamsCountsExactlyOnce(t *testing.T) {
	s := startStage(t)
	h.CreateTopic(t, s, "numbers", partitions, nil)
	h.CreateTopic(t, s, "counts", partitions, nil)
	job := h.Spawn(t, "Kafka Streams",
		h.Java(t, []string{"kafka", "streams"}, h.Script(t, "testdata/CountDigits.java"), h.Bootstrap(s), t.TempDir()))

	// The job emits every step of every count. If its state was restored exactly,
	// each pair of a digit and a count comes once, and stands for one number.
	counts := follow(t, s, "counts", job)
	counts.number = func(r *kgo.Record) int {
		digit, err := strconv.Atoi(string(r.Key))
		require.NoError(t, err)
		count, err := strconv.Atoi(string(r.Value))
		require.NoError(t, err)
		return (count-1)*10 + digit
	}
	s.perform(job, "digits-counts-changelog", numbers(t, s, "numbers"), counts.await)
	counts.requireExactlyOnce()
}
