package wal

import (
	"context"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/entries"
	"github.com/tarn/tarn/wal/internal/rules"
)

// ledger is a ledger that a writer sends to. Its methods need the writer's
// lock, and take nil for no ledger.
type ledger struct {
	metadata.Ledger
	links          []*link
	synced, probed rules.Progress
	leave          context.CancelFunc
}

func ledgerID(l metadata.Ledger) entries.Ledger { return entries.Ledger{Writer: l.Writer, Seq: l.Seq} }

// connect starts the links of a ledger.
func (w *Writer) connect(record metadata.Ledger) *ledger {
	ctx, leave := context.WithCancel(w.ctx)
	g := &ledger{
		Ledger: record,
		synced: rules.Progress{Quorum: record.Quorum, Marks: make([]uint64, len(record.Nodes))},
		probed: rules.Progress{Quorum: record.Quorum, Marks: make([]uint64, len(record.Nodes))},
		leave:  leave,
	}
	for i, node := range record.Nodes {
		l := &link{
			w: w, ledger: g, node: node,
			synced: &g.synced.Marks[i], probed: &g.probed.Marks[i],
			sendNow: newSignal(), probeNow: newSignal(),
		}
		g.links = append(g.links, l)
		w.tasks.Go(func() { l.run(ctx) })
	}
	return g
}

func (g *ledger) syncs() *rules.Progress {
	if g == nil {
		return nil
	}
	return &g.synced
}

func (g *ledger) probes() *rules.Progress {
	if g == nil {
		return nil
	}
	return &g.probed
}

// hasQuorum reports whether enough nodes are not known to be down.
func (g *ledger) hasQuorum() bool {
	if g == nil {
		return false
	}
	up := 0
	for _, l := range g.links {
		if l.health != rules.Down {
			up++
		}
	}
	return up >= g.Quorum
}
