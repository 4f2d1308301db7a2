package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRoundsWaitAsLongAsTheFreshnessAllows(t *testing.T) {
	var p pace
	for freshness, want := range map[time.Duration]time.Duration{
		time.Second: time.Second / 2, 10 * time.Second: 5 * time.Second, 15 * time.Second: 10 * time.Second, time.Minute: 40 * time.Second,
	} {
		require.Equal(t, want, p.beat(freshness))
		require.Less(t, freshness/4+want+freshness/16, freshness, "with the flush and the wait for other workers")
	}
	p.filled = time.Now()
	require.Equal(t, 30*time.Minute, p.beat(time.Hour))
}
