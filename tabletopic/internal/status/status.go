// Package status says how far tables have come, and why any is held up.
//
// It reads etcd, where workers leave a summary of each table and the errors of
// their failing steps. So every process gives the same answer, whether or not it
// runs a worker, and while the catalog is down.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// lookTimeout is how long a report waits for the catalog, the bucket or a
// partition's owner before it does without.
const lookTimeout = 3 * time.Second

// Reporter reports on the tables of a cluster.
type Reporter struct {
	Store       *metadata.Store
	Catalog     catalog.Source
	CatalogName string
	// Freshness holds for topics that set none.
	Freshness time.Duration
	// Ends returns the ends of a topic's partitions as their owners know them,
	// as far as they answer. Without it, a log ends at its last flush.
	Ends func(context.Context, *metadata.Topic) []int64
}

// Key returns the table that a topic fills.
func Key(topic *metadata.Topic) metadata.TableKey {
	return metadata.TableKey{Topic: topic.ID, Name: topic.Settings.Table.Name}
}

// All reports on the tables of the topics that wanted accepts, without their partitions.
func (r *Reporter) All(ctx context.Context, wanted func(*metadata.Topic) bool) ([]*api.TableStatus, error) {
	states, err := r.Store.TableStates(ctx)
	if err == nil {
		err = r.Store.Sync(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r.each(ctx, states, wanted), nil
}

func (r *Reporter) each(ctx context.Context, states map[metadata.TableKey]*metadata.TableState, wanted func(*metadata.Topic) bool) []*api.TableStatus {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	all := []*api.TableStatus{}
	for _, topic := range r.Store.Topics() {
		if topic.Settings.Table.On() && wanted(topic) {
			s := r.report(ctx, topic, cmp.Or(states[Key(topic)], &metadata.TableState{}), nil, nil)
			s.Partitions, all = nil, append(all, s)
		}
	}
	return all
}

// One reports on a topic's table. With refresh it also asks the catalog, which
// shows what other engines have done since Tarn last looked.
func (r *Reporter) One(ctx context.Context, topic *metadata.Topic, refresh bool) (*api.TableStatus, error) {
	var versions [2]Version
	var notes []api.Stall
	if refresh {
		var err error
		if versions, err = r.look(ctx, topic); err != nil {
			notes = append(notes, api.Stall{Step: "catalog", Reason: Reason(err)})
		}
	}
	state, err := r.Store.TableState(ctx, Key(topic))
	if err == nil {
		err = r.Store.Sync(ctx)
	}
	if err != nil {
		return nil, err
	}
	for i, summary := range []*metadata.TableSummary{&state.Health.Table, &state.Health.DeadLetters} {
		*summary = versions[i].After(*summary, time.Now())
	}
	var ends metadata.Offsets
	if r.Ends != nil {
		asking, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		ends = r.Ends(asking, topic)
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return r.report(ctx, topic, state, ends, notes), nil
}

func (r *Reporter) look(ctx context.Context, topic *metadata.Topic) (versions [2]Version, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	for i, name := range topic.Settings.Table.Names() {
		switch t, err := r.Catalog.Load(ctx, name); {
		case err == nil && t.Properties()[catalog.TopicProperty] == topic.ID.String():
			versions[i] = VersionOf(t)
		case err != nil && !errors.Is(err, catalog.ErrNoTable):
			return versions, err
		}
	}
	return versions, nil
}

// report puts a status together. notes are stalls to show if no worker tells of any.
func (r *Reporter) report(ctx context.Context, topic *metadata.Topic, state *metadata.TableState, ends metadata.Offsets, notes []api.Stall) *api.TableStatus {
	want, now := topic.Settings.Table, time.Now()
	s := &api.TableStatus{
		Topic: topic.Name, Table: want.Name, Mode: string(want.Mode), Write: string(want.Write), Storage: string(want.Storage),
		CopyBecause: copyBecause(topic), Catalog: r.CatalogName,
		FreshnessMs: cmp.Or(want.FreshnessMs, r.Freshness.Milliseconds()), PendingRounds: len(state.Pending),
		Contents: contents(state.Health.Table, now), DeadLetters: contents(state.Health.DeadLetters, now),
	}
	var clocks metadata.Clocks
	var held []api.Stall
	for p := range topic.All() {
		applied := state.Applied.Get(p.Index)
		log, err := r.Store.Log(ctx, p)
		var oldest time.Time
		if err == nil {
			oldest, err = clocks.Add(ctx, log, applied)
		}
		if err != nil {
			notes = append(notes, api.Stall{Step: "status", Reason: Reason(fmt.Errorf("partitions from %d on are left out: %w", p.Index, err))})
			break
		}
		part := api.TablePartition{
			Partition: p.Index, LogStart: log.Start, LogEnd: max(log.End, ends.Get(p.Index)), TableEnd: max(applied, log.Held()),
			LagMs: metadata.Clocks{Oldest: oldest}.Lag(now).Milliseconds(),
		}
		s.Partitions, s.LagOffsets = append(s.Partitions, part), s.LagOffsets+max(0, part.LogEnd-part.TableEnd)
		if part.TableEnd < log.Stable {
			s.Throttled = s.Throttled || want.MaxLagMs >= 0 && part.LagMs > want.MaxLagMs
		} else if part.LagMs > s.FreshnessMs && held == nil {
			held = []api.Stall{{
				Step: "transaction", Since: oldest.UTC(),
				Reason: fmt.Sprintf("an open transaction holds partition %d at offset %d, until it ends or times out", p.Index, log.Stable),
			}}
		}
	}
	s.StreamTime, s.TableTime, s.LagMs = clocks.Stream.UTC(), clocks.Table().UTC(), clocks.Lag(now).Milliseconds()

	s.Stalls = r.stalls(state)
	behind := s.LagMs > s.FreshnessMs
	switch {
	case len(s.Stalls) > 0 && (behind || urgency(s.Stalls[0].Step) < len(blocking)):
		s.State = api.TableStalled
	case behind:
		s.State = api.TableBehind
	default:
		s.State = api.TableOK
	}
	if len(s.Stalls) == 0 {
		if s.Stalls = append(s.Stalls, notes...); behind && len(notes) == 0 {
			s.Stalls = append(s.Stalls, waiting(state, now.UnixMilli()-s.FreshnessMs)...)
		}
	}
	s.Stalls = append(s.Stalls, held...)
	return s
}

func copyBecause(topic *metadata.Topic) string {
	switch t := topic.Settings.Table; {
	case t.Keyed():
		return "the table keeps only the latest row of each key"
	case topic.Settings.Compact:
		return "the topic is compacted"
	case topic.TableElsewhere == t.Name:
		return "the catalog placed the table outside Tarn's bucket"
	}
	return ""
}

// blocking are the steps without which no record lands. A failure of an earlier
// one makes the later ones fail too, so it is the cause to show.
var blocking = []string{"worker", "commit", "convert"}

func urgency(step string) int {
	if i := slices.Index(blocking, step); i >= 0 {
		return i
	}
	return len(blocking)
}

// stalls returns each step that fails on an active worker.
func (r *Reporter) stalls(state *metadata.TableState) []api.Stall {
	stalls := []api.Stall{}
	if !r.hasWorker() {
		return append(stalls, api.Stall{Step: "worker", Reason: "no table worker is running: start `tarn tabletopic`, or a broker with --table-worker"})
	}
	for _, s := range state.Health.Stalls {
		if w, _ := r.Store.WriterInfo(s.Writer); w.Active() {
			stalls = append(stalls, api.Stall{Step: s.Step, Reason: s.Reason, Since: time.UnixMilli(s.Since).UTC()})
		}
	}
	slices.SortFunc(stalls, func(a, b api.Stall) int {
		return cmp.Or(cmp.Compare(urgency(a.Step), urgency(b.Step)), cmp.Compare(a.Step, b.Step))
	})
	return stalls
}

func (r *Reporter) hasWorker() bool {
	return slices.ContainsFunc(r.Store.Writers(), func(w metadata.WriterInfo) bool { return w.Role == metadata.RoleTable && w.Active() })
}

// waiting tells of a commit that is overdue and has not failed, as when the catalog does not answer.
func waiting(state *metadata.TableState, due int64) []api.Stall {
	if len(state.Pending) == 0 || state.Pending[0].Recorded >= due {
		return nil
	}
	first := state.Pending[0]
	return []api.Stall{{
		Step: "commit", Since: time.UnixMilli(first.Recorded).UTC(),
		Reason: fmt.Sprintf("round %d is converted, and its commit has not finished", first.Number),
	}}
}
