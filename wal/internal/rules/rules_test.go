package rules

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/entries"
)

// ledgerOn makes a ledger on the nodes with these one-letter ids, each in its second boot.
func ledgerOn(nodes string, seq, first uint64) metadata.Ledger {
	l := metadata.Ledger{Writer: 1, Seq: seq, First: first, Quorum: Quorum(len(nodes))}
	for _, id := range nodes {
		l.Nodes = append(l.Nodes, metadata.LedgerNode{ID: string(id), Addr: string(id) + ":1", Boot: 2})
	}
	return l
}

func run(seq, first, end uint64) entries.Run { return entries.Run{Seq: seq, First: first, End: end} }

func clean(runs ...entries.Run) Answer {
	return Answer{Boot: 3, Holdings: entries.Holdings{Runs: runs, CleanSince: 2}}
}

func unclean(runs ...entries.Run) Answer {
	return Answer{Boot: 3, Holdings: entries.Holdings{Runs: runs, CleanSince: 3}}
}

func TestRecoveryDecides(t *testing.T) {
	type answers = map[string]Answer
	one := []metadata.Ledger{ledgerOn("abc", 1, 0)}
	two := []metadata.Ledger{ledgerOn("abc", 1, 0), ledgerOn("abd", 2, 6)}
	alone := []metadata.Ledger{ledgerOn("a", 1, 0)}
	accepted := []metadata.Ledger{two[0], two[1]}
	accepted[0].LossAccepted, accepted[1].LossAccepted = true, true
	gone := Answer{Gone: true}
	damaged := Answer{Boot: 3, Holdings: entries.Holdings{Runs: []entries.Run{run(1, 0, 4)}, CleanSince: 3, IntactSince: 3}}

	for _, c := range []struct {
		name    string
		ledgers []metadata.Ledger
		answers answers
		want    string
	}{
		{"two clean nodes give the longest run", one, answers{"a": clean(run(1, 0, 5)), "b": clean(run(1, 2, 7))}, "b 3-7"},
		{"one clean node is too few", one, answers{"a": clean(run(1, 0, 5))}, "wait for b c"},
		{"nothing after the flush mark", one, answers{"a": clean(run(1, 0, 2)), "b": clean()}, ""},
		{"an unclean node needs word from all", one, answers{"a": clean(), "b": unclean()}, "wait for c"},
		{"every node was killed", one, answers{"a": unclean(), "b": unclean(run(1, 0, 4)), "c": unclean(run(1, 0, 5))}, "c 3-5"},
		{"a wiped disk is no witness", one, answers{"a": gone, "b": clean()}, "wait for c"},
		{"a wiped disk, and the rest killed", one, answers{"a": gone, "b": unclean(), "c": unclean(run(1, 0, 5))}, "c 3-5"},
		{"an old copy of a disk is no witness", one, answers{"a": {Boot: 1}, "b": clean()}, "wait for c"},
		{"a run without its front is no witness", one, answers{"a": clean(run(1, 4, 9)), "b": clean()}, "wait for c"},
		{"two wiped disks", one, answers{"a": gone, "b": gone, "c": clean(run(1, 0, 5))}, "loss from 5"},
		{"a wiped disk and a damaged one", one, answers{"a": gone, "b": damaged, "c": clean()}, "loss from 4"},
		{"a new ledger cuts the old", two, answers{"a": clean(run(1, 0, 9), run(2, 6, 7)), "d": clean(run(2, 6, 8))}, "a 3-6, d 6-8"},
		{"a cut ledger needs one whole copy", two, answers{"a": clean(run(1, 0, 5)), "d": clean()}, "wait for b c"},
		{"a hole in a cut ledger", two, answers{"a": clean(run(1, 0, 5)), "b": gone, "c": gone, "d": clean(run(2, 6, 8))}, "loss from 5"},
		{"an accepted loss ends at the hole", accepted, answers{"a": clean(run(1, 0, 5)), "b": gone, "c": gone, "d": clean(run(2, 6, 8))}, "a 3-5"},
		{"an accepted loss still waits for who may answer", accepted, answers{"b": gone, "c": gone}, "wait for a"},
		{"the only node was killed", alone, answers{"a": unclean(run(1, 0, 5))}, "a 3-5"},
		{"the only node was wiped", alone, answers{"a": gone}, "loss from 3"},
	} {
		steps, err := Recover(c.ledgers, 3, c.answers)
		var got []string
		for _, step := range steps {
			got = append(got, fmt.Sprintf("%s %d-%d", step.Node, step.First, step.End))
		}
		if undecided, ok := errors.AsType[*Undecided](err); ok {
			got = []string{"wait for " + strings.Join(undecided.Silent, " ")}
		} else if loss, ok := errors.AsType[*Loss](err); ok {
			got = []string{fmt.Sprint("loss from ", loss.From)}
		} else {
			require.NoError(t, err, c.name)
		}
		require.Equal(t, c.want, strings.Join(got, ", "), c.name)
	}

	_, err := Recover(two[1:], 3, nil)
	require.ErrorContains(t, err, "has flushed up to entry 6", "a stale flush mark")
}

// registry makes nodes whose zone is the first letter of their id.
func registry(ids string) (nodes []metadata.WALNode) {
	for id := range strings.FieldsSeq(ids) {
		nodes = append(nodes, metadata.WALNode{ID: id, Zone: id[:1], Retiring: strings.HasSuffix(id, "-")})
	}
	return nodes
}

func chosen(nodes string, health map[string]Health, broker int32) string {
	var ids []string
	for _, node := range Choose(registry(nodes), health, broker, 3) {
		ids = append(ids, node.ID)
	}
	return strings.Join(ids, " ")
}

func TestChooseSpreadsOverZonesAndAvoidsTheSick(t *testing.T) {
	for broker := range int32(20) {
		for _, c := range []struct {
			nodes  string
			health map[string]Health
			want   string
		}{
			{"a1 a2 b1 b2 c1 c2", nil, "^a. b. c.$"},
			{"a1 a2 a3 b1", nil, "^a. a. b1$"},
			{"a1 a2 a3 a4", map[string]Health{"a2": Slow}, "^a1 a3 a4$"},
			{"a1 b1 c1 c2", map[string]Health{"c1": Down}, "^a1 b1 c2$"},
			{"a1 a2 b1 c1", map[string]Health{"c1": Down}, "^a. b1 c1$"},
			{"a1 a2 b1 c1", map[string]Health{"b1": Down, "c1": Down}, "^a1 a2 [bc]1$"},
			{"a1 b1 c1- a2", nil, "^a1 a2 b1$"},
			{"a1 b1", nil, "^a1 b1$"},
			{"a1 b1 c1", map[string]Health{"a1": Down, "b1": Down}, "^$"},
			{"a1", nil, "^$"},
		} {
			require.Regexp(t, c.want, chosen(c.nodes, c.health, broker), "%s %v", c.nodes, c.health)
		}
	}
}

func TestAddedNodeTakesItsShareAndMovesNothingElse(t *testing.T) {
	moved := 0
	for broker := range int32(400) {
		before, after := chosen("a1 a2 b1 c1", nil, broker), chosen("a1 a2 a3 b1 c1", nil, broker)
		if before != after {
			require.Equal(t, "a3 b1 c1", after)
			moved++
		}
	}
	require.InDelta(t, 400/3, moved, 30)
}

func TestOpeningLedgerMustAgreeToo(t *testing.T) {
	current, opening := &Progress{2, []uint64{9, 0, 7}}, &Progress{2, []uint64{5, 8, 4}}
	require.EqualValues(t, 7, Agreed(current, nil))
	require.EqualValues(t, 5, Agreed(current, opening))
	require.Zero(t, Agreed(nil, opening))
}

func TestOnlyFlushedLedgersGo(t *testing.T) {
	listed := []metadata.Ledger{ledgerOn("abc", 2, 0), ledgerOn("abc", 3, 6), ledgerOn("abc", 4, 9)}
	for trim, want := range map[uint64]int{5: 0, 6: 1, 100: 2} {
		require.Equal(t, want, Obsolete(listed, trim))
	}
	for id, want := range map[entries.Ledger]bool{
		{Writer: 1, Seq: 1}: true, {Writer: 1, Seq: 2}: false, {Writer: 1, Seq: 5}: false, {Writer: 2, Seq: 3}: true,
	} {
		require.Equal(t, want, Droppable(id, listed), id)
	}
}
