package worker

import (
	"context"
	"errors"
	"time"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// swapper is the step that changes the topic's log. It raises TableEnd, which
// lets retention and deletion go ahead, and once a round is no longer hot it
// puts the round's Table extents in place of the segments.
//
// Both are safe to repeat, and to do late: a committed round's files hold the
// same records for good.
type swapper struct {
	*job
	rested time.Time
}

const (
	// swapRest is the pause after each checkpoint written, which keeps a topic
	// of many partitions from taking over etcd. Rounds then share a write.
	swapRest = 2 * time.Millisecond
	// swapReview is how often a quiet table's log is looked at, for the lag,
	// and to mend a TableEnd that a stale committer has lowered.
	swapReview = 5 * time.Second
)

func (s *swapper) swap(ctx context.Context) (time.Duration, error) {
	if wait := time.Until(s.rested); wait > 0 {
		return wait, nil
	}
	state, err := s.store.TableState(ctx, s.key)
	if err != nil {
		return 0, err
	}
	hot, err := s.hotRounds(ctx, state)
	if err != nil {
		return 0, err
	}
	s.metrics.hot.WithLabelValues(s.key.Name).Set(float64(len(hot)))

	// The mirror may not have reached the topic that made these rounds.
	if err := s.store.Sync(ctx); err != nil {
		return 0, err
	}
	// Unless the storage is shared, rounds are let go at once and the segments stay.
	done, wait := hot, untilWoken
	if topic := s.store.TopicByID(s.key.Topic); topic != nil && s.fills(topic) {
		var cold []metadata.Round
		if wait = swapReview; topic.Settings.Table.Shared() && !topic.Deleted {
			cold, wait = cooled(hot, millis(topic.Settings.Table.HotMs))
			done = cold
		}
		if err := s.edit(ctx, topic, state, cold); err != nil {
			return 0, err
		}
	}
	if len(done) == 0 {
		return wait, nil
	}
	return wait, s.writer.UpdateTable(ctx, s.key, nil, func(now *metadata.TableState) error {
		now.Swapped = max(now.Swapped, done[len(done)-1].Number)
		if now.Hot = after(now.Hot, now.Swapped); now.Swapped >= now.Shelved {
			now.Shelf = nil
		}
		return nil
	})
}

// fills reports whether the topic is being converted into this job's table.
func (j *job) fills(topic *metadata.Topic) bool {
	return topic.Settings.Table.On() && topic.Settings.Table.Name == j.key.Name
}

// cooled returns the first rounds that are older than heat, and how long to wait for more.
func cooled(hot []metadata.Round, heat time.Duration) ([]metadata.Round, time.Duration) {
	for i, ref := range hot {
		age := max(0, time.Since(time.UnixMilli(ref.Recorded)))
		if age < heat || i == limits.HotRounds {
			return hot[:i], min(max(0, heat-age), swapReview)
		}
	}
	return hot, swapReview
}

func (s *swapper) edit(ctx context.Context, topic *metadata.Topic, state *metadata.TableState, cold []metadata.Round) error {
	rounds, err := s.readRounds(ctx, cold)
	if err != nil {
		return err
	}
	extents := map[int32][]extent.Extent{}
	for _, r := range rounds {
		for _, g := range r.Ranges {
			if r.Shared {
				extents[g.Partition] = append(extents[g.Partition], g.Extent)
			}
		}
	}

	var edits []metadata.Edit
	for p := range topic.All() {
		log, err := s.store.Log(ctx, p)
		if errors.Is(err, metadata.ErrNoTopic) {
			return nil
		} else if err != nil {
			return err
		}
		applied := state.Applied.Get(p.Index)
		if log.TableEnd == applied && len(extents[p.Index]) == 0 {
			continue
		}
		edits = append(edits, metadata.Edit{Partition: p, Change: func(log *metadata.Log) error {
			if !s.fills(log.Topic) {
				return metadata.ErrConflict
			}
			log.TableEnd = applied // lower than it was, if the table is a new one
			for _, e := range extents[p.Index] {
				if !log.Topic.Settings.Table.Shared() {
					break
				} else if err := log.Replace(ctx, e.Base, e.End, e); err != nil {
					return err
				}
			}
			return nil
		}})
	}
	err = s.writer.Swap(ctx, nil, edits)
	if len(cold) < limits.HotRounds { // otherwise more are waiting, and a rest would let them pile up
		s.rested = time.Now().Add(time.Duration(len(edits)) * swapRest)
	}
	return err
}
