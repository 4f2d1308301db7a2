package broker

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tarn/tarn/broker/internal/owner"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/reach"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

const (
	// arrivalWait is how long a request waits for partitions that are on their way here.
	arrivalWait = 500 * time.Millisecond
	// anyEpoch is the leader epoch of a client that does not track them.
	anyEpoch = -1
)

// finder resolves the partitions that one request names.
type finder struct {
	run *run
	ctx context.Context
	// deadline is set by the first wait, and shared by the rest.
	deadline time.Time
}

// topic finds a live topic by id, if the request's version has ids, or else by
// name. A caller who lacks the API's right on a name does not learn whether it exists.
func (r *run) topic(ctx context.Context, byID bool, id ids.Topic, name string) (*metadata.Topic, error) {
	var t *metadata.Topic
	if !byID {
		t = r.store.Topic(name)
	} else if t = r.store.TopicByID(id); t != nil && !t.Deleted {
		name = t.Name
	} else {
		return nil, kerr.UnknownTopicID
	}
	if err := permit.Topic(ctx, name); err != nil {
		return nil, err
	}
	if t == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	return t, nil
}

// named is partition, for a topic given by name.
func (f *finder) named(topic string, index, epoch int32) (*owner.Partition, error) {
	t, err := f.run.topic(f.ctx, false, ids.Topic{}, topic)
	if err != nil {
		return nil, err
	}
	return f.partition(t, index, epoch)
}

// partition returns a partition that this broker owns in the epoch that the client expects.
func (f *finder) partition(t *metadata.Topic, index, epoch int32) (*owner.Partition, error) {
	if index < 0 || index >= t.Partitions {
		return nil, kerr.UnknownTopicOrPartition
	}
	p := f.run.owner.Partition(t.Partition(index))
	if p == nil {
		if f.deadline.IsZero() {
			f.deadline = time.Now().Add(arrivalWait)
		}
		ctx, cancel := context.WithDeadline(f.ctx, f.deadline)
		defer cancel()
		p = f.run.owner.Await(ctx, t.Partition(index))
	}
	switch {
	case p == nil:
		return nil, kerr.NotLeaderForPartition
	case epoch == anyEpoch || epoch == p.Epoch():
		return p, nil
	case epoch < p.Epoch():
		return nil, kerr.FencedLeaderEpoch
	}
	return nil, kerr.UnknownLeaderEpoch
}

// leader returns the broker that owns a partition, if there is one that clients may use.
func (r *run) leader(p ids.Partition) (leader metadata.WriterInfo, epoch int32, ok bool) {
	own := r.store.Ownership(p)
	leader, ok = r.store.WriterInfo(own.Owner)
	return leader, own.Epoch, ok && !leader.Fenced
}

// hints collects the brokers that a reply sends its client to (KIP-951).
type hints map[int32]metadata.Identity

// redirect returns the node and epoch to try after err, or -1 and -1.
func (h hints) redirect(ctx context.Context, r *run, p ids.Partition, err error) (node, epoch int32) {
	if errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.FencedLeaderEpoch) {
		writer, epoch, ok := r.leader(p)
		if leader, reached := reach.Broker(ctx, writer.Identity); ok && reached {
			h[leader.NodeID] = leader
			return leader.NodeID, epoch
		}
	}
	return -1, -1
}

func rack(broker metadata.Identity) *string {
	if broker.Zone == "" {
		return nil
	}
	return &broker.Zone
}

// code returns Kafka's code for an error. One that is not Kafka's comes from
// the bucket or etcd: it is logged, and the client is told to try again.
func (r *run) code(err error) int16 {
	var kafka *kerr.Error
	var refused *batch.Error
	switch {
	case err == nil:
		return 0
	case errors.As(err, &kafka):
		return kafka.Code
	case errors.As(err, &refused):
		return refused.Code
	case errors.Is(err, metadata.ErrFenced):
		return kerr.NotLeaderForPartition.Code
	case !errors.Is(err, context.Canceled):
		r.log.Warn("a request failed in storage", zap.Error(err))
	}
	return kerr.KafkaStorageError.Code
}

// within bounds a request by its own timeout, but leaves time for one durable write.
func within(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(time.Duration(timeoutMillis)*time.Millisecond, time.Second))
}
