package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/broker/internal/owner"
	"github.com/tarn/tarn/broker/internal/permit"
)

// The timestamps that stand for something else.
const (
	latestOffset          = -1
	earliestOffset        = -2
	largestTimestamp      = -3
	earliestLocalOffset   = -4
	latestTieredOffset    = -5
	earliestPendingUpload = -6
)

// queryVersions holds the version that brought each of them.
var queryVersions = map[int64]int16{
	latestOffset: 0, earliestOffset: 0, largestTimestamp: 7, earliestLocalOffset: 8, latestTieredOffset: 9, earliestPendingUpload: 11,
}

const listOffsetsWait = 25 * time.Second

func (r *run) listOffsets(c *call, req *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	ctx, cancel := context.WithTimeout(c, listOffsetsWait)
	defer cancel()
	type key struct {
		topic     string
		partition int32
	}
	asked, answered := map[key]int{}, map[key]bool{}
	for _, rt := range req.Topics {
		for _, rp := range rt.Partitions {
			asked[key{rt.Topic, rp.Partition}]++
		}
	}

	resp := kmsg.NewPtrListOffsetsResponse()
	find := finder{run: r, ctx: ctx}
	confirm := sync.OnceValue(func() error { return r.owner.Confirm(ctx) })
	var searches errgroup.Group
	searches.SetLimit(bucketReads)
	for _, rt := range req.Topics {
		// A partition that is asked about twice is refused once.
		rt.Partitions = slices.DeleteFunc(rt.Partitions, func(rp kmsg.ListOffsetsRequestTopicPartition) bool {
			k := key{rt.Topic, rp.Partition}
			again := answered[k]
			answered[k] = true
			return again
		})
		replies := make([]kmsg.ListOffsetsResponseTopicPartition, len(rt.Partitions))
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: rt.Topic, Partitions: replies})
		for i, rp := range rt.Partitions {
			p, err := find.named(rt.Topic, rp.Partition, rp.CurrentLeaderEpoch)
			switch since, known := queryVersions[rp.Timestamp]; {
			case permit.Refused(err):
			case asked[key{rt.Topic, rp.Partition}] > 1:
				err = kerr.InvalidRequest
			case rp.Timestamp < 0 && (!known || req.Version < since):
				err = kerr.UnsupportedVersion
			}
			searches.Go(func() error {
				at := owner.Nowhere
				if err == nil {
					at, err = locate(ctx, p, rp.Timestamp, req.IsolationLevel == 1, confirm)
				}
				if err != nil {
					at = owner.Nowhere
				}
				replies[i] = kmsg.ListOffsetsResponseTopicPartition{
					Partition: rp.Partition, ErrorCode: r.code(err), Offset: at.Offset, Timestamp: at.Timestamp, LeaderEpoch: at.Epoch,
				}
				return nil
			})
		}
	}
	_ = searches.Wait() // errors are in the replies
	return resp
}

func locate(ctx context.Context, p *owner.Partition, timestamp int64, committed bool, confirm func() error) (owner.Position, error) {
	switch timestamp {
	case earliestOffset, earliestLocalOffset:
		start := p.Bounds().Start
		epoch, err := p.EpochAt(ctx, start)
		return owner.Position{Offset: start, Timestamp: -1, Epoch: epoch}, err
	case latestTieredOffset, earliestPendingUpload:
		return owner.Nowhere, nil // as for a Kafka topic without tiered storage
	}
	// The other answers depend on the log's end, which a replaced owner has wrong.
	if confirm() != nil {
		return owner.Nowhere, kerr.NotLeaderForPartition
	}
	bounds, err := p.Settled(ctx)
	switch {
	case err != nil:
		return owner.Nowhere, err
	case timestamp == latestOffset:
		return owner.Position{Offset: bounds.Limit(committed), Timestamp: -1, Epoch: p.Epoch()}, nil
	case timestamp == largestTimestamp:
		return p.FindLatestTime(ctx, bounds.Limit(committed))
	}
	return p.FindTime(ctx, timestamp, bounds.Limit(committed))
}
