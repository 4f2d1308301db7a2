package upkeep

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/extent"
)

func flushed(n, size int64) extent.Extent {
	return extent.Extent{Kind: extent.Segment, Base: n, End: n + 1, Bytes: size, FirstWrite: n, LastWrite: n, Span: extent.Span{Len: size}}
}

func TestATrickleHasFewExtentsAndIsRewrittenFewTimes(t *testing.T) {
	const flushes, size = 20_000, 100
	var log []extent.Extent
	var rewritten int64
	for n := range int64(flushes) {
		log = append(log, flushed(n, size))
		for _, run := range pick(slices.Clone(log), mergedExtent, math.MaxInt64) {
			merged := extent.Join(run)
			merged.Span.Len, rewritten = merged.Bytes, rewritten+merged.Bytes
			i := slices.IndexFunc(log, func(e extent.Extent) bool { return e.Base == merged.Base })
			log = slices.Replace(log, i, i+len(run), merged)
		}
		require.LessOrEqual(t, len(log), 20)
	}
	require.Less(t, float64(rewritten)/(flushes*size), math.Log2(flushes))
}

func TestMergingLeavesWhatItShould(t *testing.T) {
	var log []extent.Extent
	for n := range int64(8) {
		log = append(log, flushed(n, 100))
	}
	require.Len(t, pick(log, mergedExtent, 100), 1)
	require.Len(t, pick(log, 400, 100), 2, "the size bound")
	require.Empty(t, pick(log, mergedExtent, 2), "records too far apart for retention")

	log[2].Kind, log[5].Span.Len = extent.Table, largeExtent
	require.Empty(t, pick(log, mergedExtent, 100))
}
