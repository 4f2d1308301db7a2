package worker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/limits"
)

// pile is one table partition under a policy, with no files behind it.
type pile struct {
	policy
	files              []*candidate
	sequence           int64
	written, rewritten int64
	// rewrites holds how often each file's oldest row has been merged.
	rewrites map[*candidate]int
}

func (p *pile) add(c *candidate) {
	p.sequence++
	c.sequence, c.url = p.sequence, fmt.Sprint(p.sequence)
	p.files = append(p.files, c)
}

func (p *pile) merge(t *testing.T, quiet bool) {
	open := filter(p.files, func(c *candidate) bool { return p.small(c) && c.generation < limits.MergeGenerations })
	for _, group := range p.groups(open, quiet) {
		merged := &candidate{generation: generationOf(group)}
		for _, c := range group {
			merged.size, merged.rows = merged.size+c.size, merged.rows+c.rows
			p.rewrites[merged] = max(p.rewrites[merged], p.rewrites[c]+1)
		}
		before := len(p.files)
		p.files = slices.DeleteFunc(p.files, func(c *candidate) bool { return slices.Contains(group, c) })
		require.Equal(t, len(group), before-len(p.files), "a file is in two merges")
		require.LessOrEqual(t, merged.size, p.target)
		require.LessOrEqual(t, p.rewrites[merged], 4)
		p.rewritten += merged.size
		p.add(merged)
	}
}

func TestFilesLevelOffAndNoRowIsRewrittenMoreThanFourTimes(t *testing.T) {
	const rounds = 10_000
	for name, c := range map[string]struct {
		size       int64
		quietEvery int
		most       int
	}{
		"a trickle":                    {size: 2 * limits.KiB, most: 4 * limits.MergeFanIn},
		"a stream":                     {size: 200 * limits.KiB, most: 80},
		"a torrent":                    {size: 10 * limits.MiB, most: rounds * 10 / 90},
		"bursts":                       {size: 2 * limits.KiB, quietEvery: 40, most: 4 * limits.MergeFanIn},
		"a file at a time, long apart": {size: 2 * limits.KiB, quietEvery: 1, most: rounds / 100},
	} {
		r := rand.New(rand.NewPCG(1, 2))
		p := &pile{policy: policy{target: limits.TableFileBytes, inputs: limits.MergeInputs}, rewrites: map[*candidate]int{}}
		for i := 1; i <= rounds; i++ {
			size := c.size/2 + r.Int64N(c.size)
			p.add(&candidate{size: size, rows: size / 100})
			if quiet := c.quietEvery > 0 && i%c.quietEvery == 0; quiet || i%8 == 0 {
				p.merge(t, quiet)
			}
			p.written += size
		}
		require.LessOrEqual(t, len(p.files), c.most, name)
		t.Logf("%s: %d files, each byte rewritten %.1f times", name, len(p.files), float64(p.rewritten)/float64(p.written))
	}
}

func TestRetentionKeepsOldAndNewRowsInSeparateFiles(t *testing.T) {
	var files []*candidate
	for i := range int64(4 * limits.MergeFanIn) {
		files = append(files, &candidate{size: 1, rows: 1, sequence: i, newest: 1000 * (i % 2)})
	}
	groups := policy{target: limits.MiB, inputs: limits.MergeInputs, window: 1000}.groups(files, false)
	require.Len(t, groups, 2)
	for _, group := range groups {
		require.Len(t, filter(group, func(c *candidate) bool { return c.newest == group[0].newest }), 2*limits.MergeFanIn)
	}
}
