package broker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/owner"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
)

func (r *run) writeTxnMarkers(ctx context.Context, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	ctx, cancel := context.WithTimeout(ctx, limits.CoordinatorWriteWait)
	defer cancel()
	find := finder{run: r, ctx: ctx}
	// Every marker is appended before any is waited for.
	var waits []func(context.Context) error
	for _, m := range req.Markers {
		for _, t := range m.Topics {
			for _, index := range t.Partitions {
				waits = append(waits, r.writeMarker(&find, t.Topic, index, &m))
			}
			if caller := access.From(ctx); !caller.IsPeer() {
				caller.Changed(access.Topic(t.Topic), fmt.Sprintf("end the transaction of producer %d in partitions %v: commit=%t", m.ProducerID, t.Partitions, m.Committed))
			}
		}
	}
	return answerMarkers(req, func() int16 {
		wait := waits[0]
		waits = waits[1:]
		return r.code(wait(ctx))
	})
}

// answerMarkers calls next for the code of each partition, in the request's order.
func answerMarkers(req *kmsg.WriteTxnMarkersRequest, next func() int16) *kmsg.WriteTxnMarkersResponse {
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: next()})
			}
			marker.Topics = append(marker.Topics, topic)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}

func (r *run) writeMarker(find *finder, topic string, index int32, m *kmsg.WriteTxnMarkersRequestMarker) func(context.Context) error {
	p, err := find.named(topic, index, anyEpoch)
	if err != nil {
		return func(context.Context) error { return err }
	}
	bumped := m.TransactionVersion >= transactionVersion
	if topic != offsetsTopic {
		marker := batch.Marker(m.ProducerID, m.ProducerEpoch, m.CoordinatorEpoch, m.Committed, time.Now().UnixMilli())
		receipt, err := p.Append(find.ctx, marker, owner.AppendOptions{Bumped: bumped})
		return func(ctx context.Context) error {
			if err != nil {
				return err
			}
			return p.Wait(ctx, receipt.End)
		}
	}

	// The group coordinator must see the marker at its place among the offsets.
	// Every append to its partition is in a step, so the check holds until then.
	var late error
	durable := r.groups.Begin(find.ctx, index, func(_ *group.Machine, s *step) {
		if open, _ := p.InTransaction(m.ProducerID, m.ProducerEpoch); open && bumped {
			late = kerr.InvalidProducerEpoch
			return
		}
		s.Proposal = &coordinator.Entry{
			Producer: &coordinator.Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch},
			Marker:   &coordinator.Marker{Commit: m.Committed, CoordinatorEpoch: m.CoordinatorEpoch},
		}
	})
	return func(ctx context.Context) error {
		err := durable(ctx)
		if kerr.IsRetriable(err) {
			return kerr.NotLeaderForPartition
		}
		return cmp.Or(err, late)
	}
}
