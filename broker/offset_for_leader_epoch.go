package broker

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r *run) offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	find := finder{run: r, ctx: c}
	// An end that is too low would make the consumer think that the log was truncated.
	confirm := sync.OnceValue(func() error { return r.owner.Confirm(c) })
	for _, rt := range req.Topics {
		topic := kmsg.OffsetForLeaderEpochResponseTopic{Topic: rt.Topic}
		for _, rp := range rt.Partitions {
			reply := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: rp.Partition, LeaderEpoch: -1, EndOffset: -1}
			p, err := find.named(rt.Topic, rp.Partition, rp.CurrentLeaderEpoch)
			if err == nil && confirm() != nil {
				err = kerr.NotLeaderForPartition
			}
			if err == nil {
				_, err = p.Settled(c)
			}
			if err == nil {
				reply.LeaderEpoch, reply.EndOffset, err = p.EpochEnd(c, rp.LeaderEpoch)
			}
			reply.ErrorCode = r.code(err)
			topic.Partitions = append(topic.Partitions, reply)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
