package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
	"github.com/tarn/tarn/internal/ids"
)

// deliverMarkers writes a transaction's markers wherever its partitions are,
// for as long as that takes, and then completes it. ctx ends with the machine.
func (r *run) deliverMarkers(ctx context.Context, shard, epoch int32, markers txn.Markers) {
	left := markers.Partitions
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if left = r.offerMarkers(ctx, epoch, markers, left); len(left) == 0 {
			break
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
	// If this is lost, the next load sends the markers again.
	r.transactions.Begin(ctx, shard, func(m *txn.Machine, s *step) {
		if ctx.Err() == nil {
			m.Complete(s, markers)
		}
	})
}

// offerMarkers tries each partition once, and returns those that still need their marker.
func (r *run) offerMarkers(ctx context.Context, epoch int32, markers txn.Markers, partitions []txn.Partition) []txn.Partition {
	partitions = slices.DeleteFunc(partitions, r.absent)
	byOwner := map[ids.Writer][]txn.Partition{}
	for _, p := range partitions {
		if owner, ok := r.leaderOf(p); ok {
			byOwner[owner] = append(byOwner[owner], p)
		}
	}
	var (
		calls   sync.WaitGroup
		mu      sync.Mutex
		written = map[txn.Partition]bool{}
	)
	for owner, owned := range byOwner {
		marker := kmsg.WriteTxnMarkersRequestMarker{ProducerID: markers.Producer.ID, ProducerEpoch: markers.Producer.Epoch, Committed: markers.Commit, CoordinatorEpoch: epoch}
		if markers.Bumped {
			marker.TransactionVersion = transactionVersion
		}
		for _, t := range byTopic(owned) {
			marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic(t))
		}
		calls.Go(func() {
			resp, err := callBroker(permit.Own(ctx), r, owner, &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}, r.writeTxnMarkers)
			if err != nil || len(resp.Markers) != 1 {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			for _, t := range resp.Markers[0].Topics {
				for _, p := range t.Partitions {
					// A partition that knows a later epoch has seen this transaction end.
					written[txn.Partition{Topic: t.Topic, Index: p.Partition}] = p.ErrorCode == 0 || p.ErrorCode == kerr.InvalidProducerEpoch.Code
				}
			}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(partitions, func(p txn.Partition) bool { return written[p] })
}

type topicPartitions struct {
	Topic       string
	Partitions  []int32
	UnknownTags kmsg.Tags
}

// byTopic groups neighbours, in the shape that several requests share.
func byTopic(partitions []txn.Partition) (topics []topicPartitions) {
	for _, p := range partitions {
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.Topic {
			topics = append(topics, topicPartitions{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}
