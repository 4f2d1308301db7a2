package worker

import "time"

// pace decides how long records wait for a round. The longer, the larger its files.
type pace struct {
	// filled is when a round last had more waiting than its memory held.
	filled time.Time
}

// beat leaves a third of the freshness to the broker's flush and to the work,
// or half of a short one. While rounds fill up, waiting makes no file larger,
// and the work needs the time.
func (p *pace) beat(freshness time.Duration) time.Duration {
	const ample = 5 * time.Second
	if time.Since(p.filled)/2 < freshness {
		return freshness / 2
	}
	return freshness - max(freshness/3, min(freshness/2, ample))
}
