package rules

import (
	"slices"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/entries"
)

// Quorum returns how many of a cluster's copies acknowledge an entry.
func Quorum(copies int) int { return copies/2 + 1 }

// Progress is how far each node of a ledger has come: in entries synced, or in
// probes answered.
type Progress struct {
	Quorum int
	Marks  []uint64
}

// Reached returns the highest mark that a quorum has come to.
func (p *Progress) Reached() uint64 {
	var best uint64
	for _, mark := range p.Marks {
		nodes := 0
		for _, other := range p.Marks {
			if other >= mark {
				nodes++
			}
		}
		if nodes >= p.Quorum {
			best = max(best, mark)
		}
	}
	return best
}

// Agreed returns how far a writer may go. Its current ledger is the last that
// it knows etcd to list. While the opening of another is unsettled, recovery
// might take either for the last, so both must have come that far.
func Agreed(current, opening *Progress) uint64 {
	switch {
	case current == nil:
		return 0
	case opening == nil:
		return current.Reached()
	}
	return min(current.Reached(), opening.Reached())
}

// Obsolete returns how many of a writer's ledgers, oldest first, hold nothing
// at or after trim. The last one never is: it is where recovery seals.
func Obsolete(ledgers []metadata.Ledger, trim uint64) int {
	n := 0
	for n+1 < len(ledgers) && ledgers[n+1].First <= trim {
		n++
	}
	return n
}

// Droppable reports whether a node may forget a ledger, given what etcd listed
// after the node had it. A ledger that follows a listed one may be just opening.
func Droppable(id entries.Ledger, listed []metadata.Ledger) bool {
	return !slices.ContainsFunc(listed, func(l metadata.Ledger) bool {
		return l.Writer == id.Writer && l.Seq <= id.Seq
	})
}

// Awaits reports whether a ledger lacks a copy on account of a node that has
// just started, until its writer says otherwise or it is gone: it names the
// node, or the disk that was there before, or it could not get all its nodes.
func Awaits(ledger metadata.Ledger, node metadata.WALNode, copies int) bool {
	return len(ledger.Nodes) < copies || slices.ContainsFunc(ledger.Nodes, func(n metadata.LedgerNode) bool {
		return n.ID == node.ID || n.Addr == node.Addr
	})
}
