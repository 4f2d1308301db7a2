package worker

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"go.uber.org/zap"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/round"
	"github.com/tarn/tarn/tabletopic/internal/status"
)

const (
	// stallAfter is how long a step fails before others are told.
	stallAfter = time.Second
	// noteAfter is how long a change of the table waits for a round to carry it to etcd.
	noteAfter = 2 * time.Second
)

// health is what a job has to tell other processes of its table. It costs a
// write when a step starts to fail and one when it works again. The rest goes
// with the writes that commits make anyway.
type health struct {
	seeing sync.Mutex
	// seen are the newest versions of the two tables, and unnoted is since when etcd lacks them.
	seen    [2]status.Version
	unnoted time.Time

	telling  sync.Mutex
	failures map[string]*failure
	// listed is set while etcd may list one of this job's steps.
	listed bool
}

// failure is a run of errors from one step.
type failure struct {
	since  time.Time
	reason string
	// due is set once it has lasted.
	due bool
	// A new reason waits until reworded, and each waits longer than the one before.
	reworded time.Time
}

// observe takes the outcome of a step.
func (j *job) observe(ctx context.Context, step string, err error) {
	j.metrics.observe(j.key.Name, step, err, assign(j.view.Load().workers, j.key.Topic, committerSlot) == j.writer.ID())

	j.telling.Lock()
	defer j.telling.Unlock()
	if err == nil {
		delete(j.failures, step)
	} else {
		j.fail(step, err)
	}
	if err := j.tell(ctx); err != nil {
		j.log.Debug("could not share the table's health; will try again", zap.Error(err))
	}
}

func (h *health) fail(step string, err error) {
	if h.failures == nil {
		h.failures = map[string]*failure{}
	}
	if h.failures[step] == nil {
		h.failures[step] = &failure{since: time.Now()}
	}
	f := h.failures[step]
	f.reason = status.Reason(err)
	f.due = f.due || time.Since(f.since) >= stallAfter || errors.Is(err, context.DeadlineExceeded) || os.IsTimeout(err)
}

var errNoNews = errors.New("etcd has all there is to tell")

// tell brings etcd up to date. It asks nothing of it while all is well.
func (j *job) tell(ctx context.Context) error {
	stalled := false
	for _, f := range j.failures {
		stalled = stalled || f.due
	}
	j.seeing.Lock()
	overdue := !j.unnoted.IsZero() && time.Since(j.unnoted) > noteAfter
	j.seeing.Unlock()
	if !stalled && !j.listed && !overdue {
		return nil
	}
	j.listed = j.listed || stalled
	err := j.writer.UpdateTable(ctx, j.key, nil, func(now *metadata.TableState) error {
		before := now.Health
		j.noteTables(now)
		now.Health.Stalls = j.stalls(before.Stalls)
		if h := &now.Health; h.Table == before.Table && h.DeadLetters == before.DeadLetters && slices.Equal(h.Stalls, before.Stalls) {
			return errNoNews
		}
		return nil
	})
	if err == nil || errors.Is(err, errNoNews) {
		j.listed, err = stalled, nil
	}
	return err
}

// stalls returns the list with this job's failures. It has one for each step at most.
func (j *job) stalls(listed []metadata.Stall) []metadata.Stall {
	me := j.writer.ID()
	listed = slices.DeleteFunc(slices.Clone(listed), func(s metadata.Stall) bool {
		w, _ := j.store.WriterInfo(s.Writer)
		return s.Writer == me && j.failures[s.Step] == nil || s.Writer != me && !w.Active()
	})
	for step, f := range j.failures {
		switch i := slices.IndexFunc(listed, func(s metadata.Stall) bool { return s.Step == step }); {
		case !f.due:
		case i < 0:
			listed = append(listed, metadata.Stall{Writer: me, Step: step, Reason: f.reason, Since: f.since.UnixMilli()})
		case listed[i].Writer == me && gist(listed[i].Reason) != gist(f.reason) && time.Now().After(f.reworded):
			listed[i].Reason, f.reworded = f.reason, time.Now().Add(time.Since(f.since))
		}
	}
	return listed
}

// particulars are what differs between two errors of one cause: ports, object names, request ids.
var particulars = regexp.MustCompile(`\w*\d\w{3,}|\w{3,}\d\w*`)

func gist(reason string) string { return particulars.ReplaceAllString(reason, "") }

// saw takes a version of one of the job's tables.
func (h *health) saw(s side, t *catalog.Table) {
	h.seeing.Lock()
	defer h.seeing.Unlock()
	seen := &h.seen[0]
	if s.deadLetters {
		seen = &h.seen[1]
	}
	if head := t.CurrentSnapshot(); head == nil || head.SnapshotID == seen.Snapshot {
		return
	}
	v := status.VersionOf(t)
	// The next commit may expire the snapshots that show an edit, so look now.
	if seen.Snapshot != 0 {
		v.Edited = v.After(seen.TableSummary, time.Now()).Edited
	}
	if *seen = v; h.unnoted.IsZero() {
		h.unnoted = time.Now()
	}
}

// committed takes a commit that has gone through, and the version that it made.
func (j *job) committed(c *pendingCommit, now *catalog.Table) {
	j.saw(c.side, now)
	if !c.side.deadLetters || c.edit.SameRows || slices.ContainsFunc(c.rounds, func(r *round.Round) bool { return r.Rebuild }) {
		return
	}
	for _, f := range c.edit.Add {
		if f.ContentType() == iceberg.EntryContentData {
			j.metrics.deadLetters.WithLabelValues(j.key.Name).Add(float64(f.Count()))
		}
	}
}

// noteTables puts what the job has seen of its tables in a state that is about to be written.
func (h *health) noteTables(now *metadata.TableState) {
	h.seeing.Lock()
	defer h.seeing.Unlock()
	now.Health.Table = h.seen[0].After(now.Health.Table, time.Now())
	now.Health.DeadLetters = h.seen[1].After(now.Health.DeadLetters, time.Now())
	h.unnoted = time.Time{}
}

// noteRound counts the records of a round that both tables have got.
func (*health) noteRound(now *metadata.TableState, r *round.Round) {
	for _, g := range r.Ranges {
		for _, f := range g.Extent.Files {
			if !r.Rebuild {
				now.Health.Landed += f.Rows
			}
		}
	}
}
