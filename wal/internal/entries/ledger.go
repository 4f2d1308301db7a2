package entries

import (
	"fmt"

	"github.com/tarn/tarn/internal/ids"
)

// Ledger names a ledger by its writer and that writer's count of ledgers.
type Ledger struct {
	Writer ids.Writer
	Seq    uint64
}

func (l Ledger) String() string { return fmt.Sprintf("%s/%d", l.Writer, l.Seq) }

// Run is the gapless entries [First, End) that a node has of ledger Seq.
type Run struct{ Seq, First, End uint64 }

// Holdings is what a node has of one writer, and how far that can be trusted.
type Holdings struct {
	Runs []Run
	// CleanSince is the boot since which the node has only stopped cleanly. Of
	// a ledger opened before it, the node may have had more than it says.
	CleanSince uint64
	// IntactSince is the boot since which the node has found no damage.
	IntactSince uint64
}
