package broker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

func (r *run) deleteRecords(c *call, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	ctx, cancel := within(c, req.TimeoutMillis)
	defer cancel()
	resp := kmsg.NewPtrDeleteRecordsResponse()
	find := finder{run: r, ctx: ctx}
	starts := map[ids.Partition]int64{}
	pending := map[*kmsg.DeleteRecordsResponseTopicPartition]ids.Partition{}
	for _, rt := range req.Topics {
		replies := make([]kmsg.DeleteRecordsResponseTopicPartition, len(rt.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: rt.Topic, Partitions: replies})
		for i, rp := range rt.Partitions {
			id, start, err := r.prepareTrim(ctx, &find, rt.Topic, rp)
			replies[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: rp.Partition, LowWatermark: -1, ErrorCode: r.code(err)}
			if err == nil {
				starts[id], pending[&replies[i]] = start, id
				access.From(ctx).Changed(access.Topic(rt.Topic), fmt.Sprintf("delete the records of partition %d before offset %d", rp.Partition, start))
			}
		}
	}

	var edits []metadata.Edit
	for id, start := range starts {
		edits = append(edits, metadata.Edit{Partition: id, Change: func(l *metadata.Log) error { return l.Trim(ctx, start) }})
	}
	err := r.writer.Swap(ctx, nil, edits)
	if err == nil && len(edits) > 0 {
		err = r.store.Preserve(ctx)
	}
	code := r.code(err)
	for reply, id := range pending {
		if reply.ErrorCode = code; code == 0 {
			reply.LowWatermark = r.store.Start(id)
		}
	}
	return resp
}

// prepareTrim checks a partition's new start, and flushes what is before it: a
// checkpoint cannot start after its own end.
func (r *run) prepareTrim(ctx context.Context, find *finder, name string, rp kmsg.DeleteRecordsRequestTopicPartition) (id ids.Partition, start int64, err error) {
	topic, err := r.topic(ctx, false, ids.Topic{}, name)
	if err != nil {
		return id, 0, err
	}
	if _, internal := internalTopics[name]; internal {
		return id, 0, kerr.InvalidTopicException
	}
	p, err := find.partition(topic, rp.Partition, anyEpoch)
	if err != nil {
		return id, 0, err
	}
	if !topic.Settings.Delete && topic.Settings.Compact {
		return id, 0, kerr.PolicyViolation
	}
	bounds, err := p.Confirm(ctx)
	if start = rp.Offset; start == latestOffset {
		start = bounds.End
	}
	switch {
	case err != nil:
		return id, 0, err
	case start < 0 || start > bounds.End:
		return id, 0, kerr.OffsetOutOfRange
	}
	return p.ID(), start, p.FlushTo(ctx, start)
}
