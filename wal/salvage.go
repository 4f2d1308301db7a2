package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/wal/internal/disk"
	"github.com/tarn/tarn/wal/internal/proto"
)

// Salvage reads WAL nodes with no etcd to say what they hold, for a restore.
type Salvage struct {
	Cluster string
	// Known are the nodes that the cluster had.
	Known []metadata.WALNode
	// Addrs, if any, are where to look in place of their own.
	Addrs []string
	TLS   certs.Source
}

// Survey is what became of the known nodes.
type Survey struct {
	// Silent nodes may still have entries. Lost ones have none to rely on.
	Silent []error
	Lost   []string
	// answering holds addresses.
	answering []string
}

// Whole reports whether the nodes that answered have every acknowledged entry.
func (s Survey) Whole(copies int) bool {
	return len(s.answering) > 0 && len(s.Silent)+len(s.Lost) <= copies/2
}

// Survey greets the nodes, and changes nothing.
func (s Salvage) Survey(ctx context.Context) (survey Survey) {
	addrs := s.Addrs
	if len(addrs) == 0 {
		for _, node := range s.Known {
			addrs = append(addrs, node.Addr)
		}
	}
	boots := map[string]uint64{}
	for _, addr := range addrs {
		ctx, cancel := context.WithTimeout(ctx, syncTimeout)
		if _, hello, err := proto.Dial(ctx, s.TLS, addr); err != nil {
			survey.Silent = append(survey.Silent, fmt.Errorf("WAL node at %s: %w", addr, err))
		} else {
			boots[hello.Node], survey.answering = hello.Boot, append(survey.answering, addr)
		}
		cancel()
	}
	// Each silent address accounts for one of the missing disks.
	unexplained := -len(survey.Silent)
	for _, node := range s.Known {
		if boots[node.ID] < node.Boot {
			if unexplained++; unexplained > 0 {
				survey.Lost = append(survey.Lost, node.ID)
			}
		}
	}
	return survey
}

// Read seals every writer up to last on the nodes that answered, and passes fn
// each of their entries once, in no order. It adds damaged disks to those lost.
func (s Salvage) Read(ctx context.Context, survey *Survey, last ids.Writer, fn func(payload []byte) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// All are sealed before any is read, so nothing is acknowledged behind the reading.
	conns, answers := make([]*proto.Conn, len(survey.answering)), make([]proto.AllSealed, len(survey.answering))
	for i, addr := range survey.answering {
		conn, hello, err := proto.Dial(ctx, s.TLS, addr)
		if err == nil {
			err = errors.Join(conn.SetDeadline(time.Now().Add(requestTimeout)), conn.Call(&proto.SealAll{Cluster: s.Cluster, Last: last}, &answers[i]))
		}
		if err != nil {
			return fmt.Errorf("sealing the WAL node at %s: %w", addr, err)
		}
		if slices.ContainsFunc(s.Known, func(n metadata.WALNode) bool { return n.ID == hello.Node && answers[i].IntactSince > n.Boot }) {
			survey.Lost = append(survey.Lost, hello.Node)
		}
		conns[i] = conn
	}

	type entryID struct {
		writer ids.Writer
		number uint64
	}
	seen := map[entryID]bool{}
	for i, conn := range conns {
		for _, held := range answers[i].Runs {
			err := errors.Join(conn.SetWriteDeadline(time.Now().Add(requestTimeout)), readStep(conn, held.Writer, held.Run, func(number uint64, payload []byte) error {
				if id := (entryID{held.Writer, number}); !seen[id] {
					seen[id] = true
					return fn(payload)
				}
				return nil
			}))
			if err != nil {
				return fmt.Errorf("reading writer %s from the WAL node at %s: %w", held.Writer, survey.answering[i], err)
			}
		}
	}
	return nil
}

func (n *Node) sealAll(conn *proto.Conn, request *proto.SealAll) error {
	if own := n.disk.Identity().Cluster; own != "" && own != request.Cluster {
		return fmt.Errorf("this node belongs to cluster %s", own)
	}
	first, err := n.disk.Seal(disk.AllBrokers, request.Last)
	if err != nil {
		return err
	}
	n.log.Warn("sealed every writer for a restore", zap.Stringer("last", request.Last))
	answer, listed := proto.AllSealed{IntactSince: first.IntactSince}, map[ids.Writer]bool{}
	for _, ledger := range n.disk.Ledgers() {
		if listed[ledger.Writer] {
			continue
		}
		if listed[ledger.Writer] = true; ledger.Writer > request.Last {
			return fmt.Errorf("this node has entries of writer %s, which is newer than the bucket can account for", ledger.Writer)
		}
		holdings, err := n.disk.Seal(disk.AllBrokers, ledger.Writer)
		if err != nil {
			return err
		}
		for _, run := range holdings.Runs {
			answer.Runs = append(answer.Runs, proto.WriterRun{Writer: ledger.Writer, Run: run})
		}
	}
	return conn.Send(&answer)
}
