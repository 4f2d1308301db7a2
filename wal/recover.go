package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/entries"
	"github.com/tarn/tarn/wal/internal/proto"
	"github.com/tarn/tarn/wal/internal/rules"
)

// Recover seals a writer that the caller has fenced, and passes fn its entries
// from entry from on, in order. They include all that it ever acknowledged.
// Each payload is fn's to keep. from is the writer's flush mark, read after the
// fence.
//
// Recover makes one attempt. After an error the caller discards what fn got,
// and tries again later; the error says what is missing. Two attempts may end at
// different entries, so only one result may be committed.
func Recover(ctx context.Context, store *metadata.Store, secure certs.Source, dead metadata.WriterInfo, from uint64, log *zap.Logger, fn func(entry uint64, payload []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ledgers, err := store.Ledgers(ctx, dead.ID)
	if err != nil || len(ledgers) == 0 {
		return err
	}
	registry, err := store.WALNodes(ctx)
	if err != nil {
		return err
	}
	steps, words, err := decide(ctx, secure, dead, from, ledgers, registry)
	if errors.As(err, new(*rules.Loss)) && store.Cluster().WALCopies == 1 {
		return fmt.Errorf("%w with --dev-dir, once tarn dev is stopped", err)
	}
	if err != nil {
		return err
	}
	end := from
	for _, step := range steps {
		if err := readStep(words[step.Node].conn, dead.ID, step.Run, fn); err != nil {
			return fmt.Errorf("reading writer %s from WAL node %s: %w", dead.ID, step.Node, err)
		}
		end = step.End
	}
	log.Info("read a sealed writer's entries", zap.Stringer("writer", dead.ID), zap.Uint64("from", from), zap.Uint64("end", end))
	return nil
}

// word is the outcome of asking one node to seal.
type word struct {
	node   string
	answer rules.Answer
	conn   *proto.Conn // open for reading, unless the node is gone
	err    error       // the node is silent
}

// decide seals the writer on all its nodes at once, and returns as soon as
// enough have answered.
func decide(ctx context.Context, secure certs.Source, dead metadata.WriterInfo, from uint64, ledgers []metadata.Ledger, registry []metadata.WALNode) ([]rules.Step, map[string]word, error) {
	registered := map[string]string{}
	for _, node := range registry {
		registered[node.ID] = node.Addr
	}
	addrs := map[string]string{}
	for _, ledger := range ledgers {
		for _, node := range ledger.Nodes {
			addrs[node.ID] = cmp.Or(registered[node.ID], node.Addr)
		}
	}
	results := make(chan word, len(addrs))
	for id, addr := range addrs {
		go func() {
			w := sealOn(ctx, secure, dead, id, addr)
			if errors.Is(w.err, errOtherDisk) || (w.err != nil && registered[id] == "") {
				w = word{node: id, answer: rules.Answer{Gone: true}}
			}
			results <- w
		}()
	}

	words, answers := map[string]word{}, map[string]rules.Answer{}
	var undecided, silences error
	for range addrs {
		w := <-results
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		if w.err != nil {
			silences = cmp.Or(silences, fmt.Errorf("node %s: %w", w.node, w.err))
		} else {
			words[w.node], answers[w.node] = w, w.answer
		}
		var steps []rules.Step
		if steps, undecided = rules.Recover(ledgers, from, answers); undecided == nil {
			return steps, words, nil
		}
	}
	if silences != nil {
		return nil, nil, fmt.Errorf("%w (%w)", undecided, silences)
	}
	return nil, nil, undecided
}

func sealOn(ctx context.Context, secure certs.Source, dead metadata.WriterInfo, id, addr string) word {
	// The connection outlives this call, so only the timer and ctx end it.
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(answerTimeout, cancel).Stop()
	conn, hello, err := dialNode(ctx, secure, id, addr)
	if err != nil {
		return word{node: id, err: err}
	}
	var sealed proto.Sealed
	err = conn.Call(&proto.Seal{Broker: dead.NodeID, Writer: dead.ID}, &sealed)
	return word{node: id, conn: conn, err: err, answer: rules.Answer{Boot: hello.Boot, Holdings: sealed.Holdings}}
}

func readStep(conn *proto.Conn, writer ids.Writer, run entries.Run, fn func(uint64, []byte) error) error {
	if err := conn.Send(&proto.Read{Ledger: entries.Ledger{Writer: writer, Seq: run.Seq}, First: run.First, End: run.End}); err != nil {
		return err
	}
	for next := run.First; next < run.End; {
		if err := conn.SetReadDeadline(time.Now().Add(syncTimeout)); err != nil {
			return err
		}
		var frame proto.Entries
		if err := conn.Receive(&frame); err != nil {
			return err
		}
		due := next
		_, err := entries.Each(append([]byte(nil), conn.Entries()...), writer, frame.First, func(entry uint64, payload []byte) error {
			if entry != next || entry >= run.End {
				return nil
			}
			next++
			return fn(entry, payload)
		})
		if err != nil {
			return err
		}
		if next == due {
			return fmt.Errorf("entries from %d came where %d is due", frame.First, due)
		}
	}
	return nil
}
