package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/tarn/tarn/metadata"
)

// Health is what a writer thinks of a node. Lower is better.
type Health int

// The kinds of health.
const (
	Up Health = iota
	Slow
	Down
)

// Choose picks the nodes of a broker's next ledger, ordered by id, or none if
// no quorum of them answers. Nodes that health does not name are Up.
//
// A quorum is picked by health, and then for being in different zones. The rest
// is picked by zone first: a second copy in one zone would let that zone
// acknowledge alone. Ties fall by rendezvous hash, so brokers spread evenly and
// few move when a node comes or goes.
func Choose(nodes []metadata.WALNode, health map[string]Health, broker int32, copies int) []metadata.LedgerNode {
	left := slices.DeleteFunc(slices.Clone(nodes), func(n metadata.WALNode) bool { return n.Retiring })
	rank := func(n metadata.WALNode) uint64 {
		sum := sha256.Sum256([]byte(strconv.Itoa(int(broker)) + "/" + n.ID))
		return binary.BigEndian.Uint64(sum[:])
	}
	var chosen []metadata.LedgerNode
	inZone := map[string]int{}
	for len(chosen) < copies && len(left) > 0 {
		inQuorum := len(chosen) < Quorum(copies)
		best := slices.MinFunc(left, func(a, b metadata.WALNode) int {
			byHealth, byZone := cmp.Compare(health[a.ID], health[b.ID]), cmp.Compare(inZone[a.Zone], inZone[b.Zone])
			if inQuorum {
				return cmp.Or(byHealth, byZone, cmp.Compare(rank(a), rank(b)))
			}
			return cmp.Or(byZone, byHealth, cmp.Compare(rank(a), rank(b)))
		})
		if inQuorum && health[best.ID] == Down {
			break
		}
		chosen = append(chosen, metadata.LedgerNode{ID: best.ID, Addr: best.Addr, Boot: best.Boot})
		inZone[best.Zone]++
		left = slices.DeleteFunc(left, func(n metadata.WALNode) bool { return n.ID == best.ID })
	}
	if len(chosen) < Quorum(copies) {
		return nil
	}
	slices.SortFunc(chosen, func(a, b metadata.LedgerNode) int { return cmp.Compare(a.ID, b.ID) })
	return chosen
}
