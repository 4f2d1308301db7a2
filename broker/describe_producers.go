package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/metadata"
)

func (r *run) describeProducers(ctx context.Context, req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	resp, find := kmsg.NewPtrDescribeProducersResponse(), finder{run: r, ctx: ctx}
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			described := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			if err := metadata.CheckTopicName(t.Topic); err != nil {
				described.ErrorCode, described.ErrorMessage = kerr.InvalidTopicException.Code, new(err.Error())
			} else if p, err := find.named(t.Topic, index, anyEpoch); err != nil {
				described.ErrorCode = r.code(err)
			} else {
				described.ActiveProducers = activeProducers(p.Producers())
			}
			topic.Partitions = append(topic.Partitions, described)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func activeProducers(producers []extent.Producer) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	slices.SortFunc(producers, func(a, b extent.Producer) int { return cmp.Compare(a.ID, b.ID) })
	for _, p := range producers {
		sequence := int32(-1)
		if len(p.Recent) > 0 {
			sequence = p.Recent[len(p.Recent)-1].LastSequence
		}
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: sequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TxnFirst,
		})
	}
	return active
}
