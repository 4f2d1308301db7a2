// Package rules holds the WAL's decisions as pure functions: what is
// acknowledged, which nodes a ledger gets, what a node may drop, and what
// recovery keeps. It has no clock, goroutine or I/O, so a simulation can drive
// the very code that the writer, the node and recovery run.
package rules

import (
	"fmt"
	"math"
	"strings"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/entries"
)

// Answer is a node's word to recovery.
type Answer struct {
	// Gone means "I don't know": another disk answers in the node's place, or
	// the node was struck from the registry. Otherwise it has sealed the writer.
	Gone bool
	Boot uint64
	entries.Holdings
}

// Step is one ledger's part in a recovery.
type Step struct {
	entries.Run
	// Node has all of it.
	Node string
}

// Undecided says that recovery needs word from more nodes.
type Undecided struct {
	Ledger entries.Ledger
	Silent []string
}

func (e *Undecided) Error() string {
	return fmt.Sprintf("ledger %s needs word from WAL node %s: start it, or if its disk is gone for good run `tarn wal retire --lost NODE`",
		e.Ledger, strings.Join(e.Silent, " or "))
}

// Loss says that every node has spoken, and acknowledged entries may be gone.
type Loss struct {
	Writer ids.Writer
	// From is the first entry that may be gone.
	From uint64
}

func (e *Loss) Error() string {
	return fmt.Sprintf("too many WAL disks are lost, and writer %s may have acknowledged entries from %d on that are nowhere: bring a disk back, or run `tarn wal accept-loss %s`",
		e.Writer, e.From, e.Writer)
}

// Recover decides which entries of a fenced writer survive, from entry from on.
// It is given the writer's ledgers in order, and the answers so far by node. If
// it returns no error, the steps are gapless, they cover every entry that the
// writer has acknowledged, and the writer can acknowledge no more; unless an
// operator has accepted a loss.
func Recover(ledgers []metadata.Ledger, from uint64, answers map[string]Answer) ([]Step, error) {
	if len(ledgers) > 0 && ledgers[0].First > from {
		return nil, fmt.Errorf("writer %s has flushed up to entry %d, so recovery cannot start at %d", ledgers[0].Writer, ledgers[0].First, from)
	}
	var steps []Step
	for i, ledger := range ledgers {
		last := i == len(ledgers)-1
		cut := uint64(math.MaxUint64)
		if !last {
			cut = ledgers[i+1].First
		}
		t := count(ledger, max(from, ledger.First), answers)
		if t.longest.End = min(t.longest.End, cut); t.longest.First < t.longest.End {
			steps = append(steps, t.longest)
		}

		// A cut ledger's end is known, so one copy will do. The last ledger ends
		// where its nodes say, so they must be enough to meet every quorum.
		switch {
		case !last && t.longest.End == cut:
		case last && t.exact > len(ledger.Nodes)-ledger.Quorum:
		case len(t.silent) > 0:
			return nil, &Undecided{Ledger: entries.Ledger{Writer: ledger.Writer, Seq: ledger.Seq}, Silent: t.silent}
		case last && t.lost < ledger.Quorum:
		case ledger.LossAccepted:
			// What follows a hole cannot be used.
			return steps, nil
		default:
			return nil, &Loss{Writer: ledger.Writer, From: t.longest.End}
		}
	}
	return steps, nil
}

// tally sums up the answers about one ledger. A node that is neither exact,
// lost nor silent has given a lower bound.
type tally struct {
	longest     Step
	exact, lost int
	silent      []string
}

func count(ledger metadata.Ledger, first uint64, answers map[string]Answer) tally {
	t := tally{longest: Step{Run: entries.Run{Seq: ledger.Seq, First: first, End: first}}}
	for _, node := range ledger.Nodes {
		answer, ok := answers[node.ID]
		if !ok {
			t.silent = append(t.silent, node.ID)
			continue
		}
		// A disk that has had fewer starts than the ledger saw is an old copy.
		lost := answer.Gone || answer.IntactSince > node.Boot || answer.Boot < node.Boot
		for _, run := range answer.Runs {
			switch {
			case run.Seq != ledger.Seq:
			case run.First > first:
				lost = true // only damage takes the front of a run that is needed
			case run.End > t.longest.End:
				t.longest.End, t.longest.Node = run.End, node.ID
			}
		}
		if lost {
			t.lost++
		} else if answer.CleanSince <= node.Boot {
			t.exact++
		}
	}
	return t
}
