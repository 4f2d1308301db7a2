package worker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/rows"
	"github.com/tarn/tarn/tabletopic/internal/scan"
	"github.com/tarn/tarn/tabletopic/internal/status"
)

// Repairer verifies and rebuilds tables when an operator asks. It runs in
// whichever process was asked, with or without a worker, and does one thing at a time.
type Repairer struct {
	cfg    Config
	source catalog.Source
	// turn is for verifying and rebuilding, and reading for dead letters.
	turn, reading chan struct{}
}

// NewRepairer returns a repairer whose memory is cfg.Memory, beside any worker's.
func NewRepairer(cfg Config, source catalog.Source) *Repairer {
	return &Repairer{cfg: cfg, source: source, turn: make(chan struct{}, 1), reading: make(chan struct{}, 2)}
}

// repair is one verification or rebuild. Its job runs no steps, and has no
// writer, and so can only load tables, until something is to be written.
type repair struct {
	*converter
	source   catalog.Source
	progress func(api.Progress)
	// effects is nil unless the table is keyed.
	effects *rows.Validator
}

func (r *Repairer) newRepair(topic *metadata.Topic, progress func(api.Progress)) (x *repair, err error) {
	cfg := r.cfg
	// The consumers' cache would hide a file that has gone, and lose what they read.
	cfg.Rows = rows.NewReader(cfg.Objects.Bucket(), cfg.Memory/4)
	j := newWorker(cfg, nil, r.source.As(nil)).newJob(status.Key(topic), &view{topic: topic})
	x = &repair{converter: &converter{job: j, topic: topic}, source: r.source, progress: progress}
	if topic.Settings.Table.Keyed() {
		x.effects, err = rows.NewValidator(RowOptions(topic, cfg.Schemas))
	}
	return x, err
}

// await waits for the repairer's turn, and returns what ends it.
func (r *Repairer) await(ctx context.Context, progress func(api.Progress)) (func(), error) {
	progress(api.Progress{Stage: "waiting for another verify or rebuild on this server"})
	select {
	case r.turn <- struct{}{}:
		progress(api.Progress{Stage: "loading the table"})
		return func() { <-r.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// DeadLetters returns up to n of the topic's latest.
func (r *Repairer) DeadLetters(ctx context.Context, topic *metadata.Topic, n int) ([]api.DeadLetter, error) {
	select {
	case r.reading <- struct{}{}:
		defer func() { <-r.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	x, err := r.newRepair(topic, nil)
	if err != nil {
		return nil, err
	}
	dead, err := x.table(ctx, x.sides()[1])
	if err != nil || dead == nil {
		return []api.DeadLetter{}, err
	}
	return scan.DeadLetters(ctx, dead, n)
}

// table loads one of the two tables. It returns nil for dead letters that have no table.
func (x *repair) table(ctx context.Context, s side) (*catalog.Table, error) {
	t, err := x.load(ctx, s)
	switch {
	case !errors.Is(err, catalog.ErrNoTable):
		return t, err
	case s.deadLetters:
		return nil, nil
	}
	return nil, refuse("the catalog has no table %s: `tarn table status` says why", s.name)
}

// refuse returns an error that trying again will not mend.
func refuse(format string, args ...any) error {
	return api.Errorf(http.StatusConflict, format, args...)
}

// awaitCommit returns the table's state once both tables have the round that number picks.
func (x *repair) awaitCommit(ctx context.Context, number func(*metadata.TableState) int64) (*metadata.TableState, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		state, err := x.store.TableState(ctx, x.key)
		if err != nil {
			return nil, err
		}
		n := number(state)
		if !slices.ContainsFunc(state.Pending, func(ref metadata.Round) bool { return ref.Number == n }) {
			return state, nil
		}
		stage := fmt.Sprintf("waiting for the commit of round %d", n)
		if reason := commitStall(state); reason != "" {
			stage += ", which is held up: " + reason
		}
		x.progress(api.Progress{Stage: stage})
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// commitStall returns why the table's commits fail, or "".
func commitStall(state *metadata.TableState) string {
	for _, s := range state.Health.Stalls {
		if s.Step == "commit" {
			return s.Reason
		}
	}
	return ""
}
