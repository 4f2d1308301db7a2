package broker

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/group"
	"github.com/tarn/tarn/broker/internal/owner"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

// The feature levels that tell clients to use KIP-848 and KIP-890.
const (
	groupVersion       = 1
	transactionVersion = 2
)

type step = coordinator.Step

// coordinators is the part of a run that serves groups and transactions.
type coordinators struct {
	groups       *coordinator.Shards[*group.Machine]
	transactions *coordinator.Shards[*txn.Machine]
	producerIDs  producerIDs
}

func (r *run) initCoordinators() {
	r.producerIDs.reserve = r.store.ProducerIDs
	r.groups = coordinator.NewShards(r.log.With(zap.String("topic", offsetsTopic)), r.cfg.Memory.Coordinators, r.assigned(offsetsTopic),
		func(context.Context, int32, int32) *group.Machine {
			return group.New(group.Config{Cluster: groupCluster{r.store}, Sees: r.memberSees, NewID: uuid.NewString, InitialRebalanceDelay: r.cfg.GroupInitialDelay})
		})
	r.transactions = coordinator.NewShards(r.log.With(zap.String("topic", transactionsTopic)), r.cfg.Memory.Coordinators, r.assigned(transactionsTopic),
		func(ctx context.Context, index, epoch int32) *txn.Machine {
			return txn.New(txn.Config{NewProducerID: r.producerIDs.take, SendMarkers: func(markers txn.Markers) {
				go r.deliverMarkers(ctx, index, epoch, markers)
			}})
		})
}

// assigned lists the partitions of a topic that etcd has given this run.
func (r *run) assigned(name string) func() []int32 {
	return func() (indexes []int32) {
		if topic := r.store.Topic(name); topic != nil && r.owner.Context().Err() == nil {
			for p := range topic.All() {
				if r.store.Ownership(p).Owner == r.writer.ID() {
					indexes = append(indexes, p.Index)
				}
			}
		}
		return indexes
	}
}

// gained is called for each partition that this run comes to own. It must not block.
func (r *run) gained(p *owner.Partition) {
	switch topic := r.store.TopicByID(p.ID().Topic); {
	case topic == nil || topic.Deleted:
	case topic.Name == offsetsTopic:
		r.background.Go(func() { r.groups.Run(coordinatorLog{p}) })
	case topic.Name == transactionsTopic:
		r.background.Go(func() { r.transactions.Run(coordinatorLog{p}) })
	}
}

// shard is the partition of an internal topic that holds a key.
func (r *run) shard(name, key string) int32 {
	if topic := r.store.Topic(name); topic != nil {
		return coordinator.Index(key, topic.Partitions)
	}
	return 0 // which nobody serves
}

func (r *run) groupShard(id string) int32 { return r.shard(offsetsTopic, id) }

// withGroup runs a request on a group's machine, and waits until its outcome is durable.
func (r *run) withGroup(ctx context.Context, id string, request func(*group.Machine, *step) error) error {
	if err := permit.Group(ctx, id); err != nil {
		return err
	}
	var refused error
	err := r.groups.Do(ctx, r.groupShard(id), func(m *group.Machine, s *step) { refused = request(m, s) })
	return cmp.Or(err, refused)
}

// permitNamedGroup is for the APIs that refuse the empty group id, which they do after the ACLs.
func permitNamedGroup(ctx context.Context, id string) error {
	if err := permit.Group(ctx, id); err != nil || id != "" {
		return err
	}
	return kerr.InvalidGroupID
}

// withTransaction is withGroup for a transactional id. It also proves that this
// broker is the coordinator, and repeats a request that came a moment too early,
// which saves the client a backoff in nearly every transaction.
func (r *run) withTransaction(ctx context.Context, id string, request func(*txn.Machine, *step) error) error {
	if err := cmp.Or(permit.Transaction(ctx, id), txn.CheckID(id)); err != nil {
		return err
	}
	shard := r.shard(transactionsTopic, id)
	patience, cancel := context.WithTimeout(ctx, limits.TransactionSettleWait)
	defer cancel()
	for {
		var refused error
		err := r.transactions.DoConfirmed(ctx, shard, func(m *txn.Machine, s *step) { refused = request(m, s) })
		switch {
		case err != nil:
			return err
		case errors.Is(refused, txn.ErrNeedProducerID):
			if err := r.producerIDs.refill(ctx); err != nil {
				return err
			}
		case errors.Is(refused, kerr.ConcurrentTransactions):
			_, err := coordinator.Ask(ctx, r.transactions, shard, func(m *txn.Machine, s *step, reply coordinator.Reply[struct{}]) {
				m.WhenSettled(s, id, reply)
			})(patience)
			if err != nil || patience.Err() != nil {
				return refused
			}
		default:
			return refused
		}
	}
}

// fencedCode is the error's code for a request that may be older than PRODUCER_FENCED.
func fencedCode(err error, knowsFenced bool) int16 {
	if errors.Is(err, kerr.ProducerFenced) && !knowsFenced {
		return kerr.InvalidProducerEpoch.Code
	}
	return coordinator.Code(err)
}

func (r *run) absent(p txn.Partition) bool {
	topic := r.store.Topic(p.Topic)
	return topic == nil || p.Index < 0 || p.Index >= topic.Partitions
}

func (r *run) leaderOf(p txn.Partition) (ids.Writer, bool) {
	topic := r.store.Topic(p.Topic)
	if topic == nil {
		return 0, false
	}
	leader, _, ok := r.leader(topic.Partition(p.Index))
	return leader.ID, ok
}

// member is the caller as groups describe it. The slash is how Java prints an address.
func (c *call) member() group.Client { return group.Client{ID: c.clientID, Host: "/" + c.host} }

// memberSees asks the ACLs on behalf of a member, also between its requests.
func (r *run) memberSees(member group.Client, topic string) bool {
	return r.cfg.Guard.Caller(member.User, strings.TrimPrefix(member.Host, "/")).May(access.Describe, access.Topic(topic))
}

func (r *run) groupTopic(ctx context.Context, name string, id ids.Topic, byID bool) (group.Topic, error) {
	topic, err := r.topic(ctx, byID, id, name)
	found, _ := liveTopic(topic)
	return found, err
}

// groupCluster implements group.Cluster.
type groupCluster struct{ *metadata.Store }

func (c groupCluster) TopicByName(name string) (group.Topic, bool) { return liveTopic(c.Topic(name)) }

func (c groupCluster) TopicByID(id ids.Topic) (group.Topic, bool) {
	return liveTopic(c.Store.TopicByID(id))
}

func (c groupCluster) Topics() iter.Seq[group.Topic] {
	return func(yield func(group.Topic) bool) {
		for _, t := range c.Store.Topics() {
			if topic, ok := liveTopic(t); ok && !yield(topic) {
				return
			}
		}
	}
}

func liveTopic(t *metadata.Topic) (group.Topic, bool) {
	if t == nil || t.Deleted {
		return group.Topic{}, false
	}
	return group.Topic{ID: t.ID, Name: t.Name, Partitions: t.Partitions}, true
}

// coordinatorLog implements coordinator.Log.
type coordinatorLog struct{ *owner.Partition }

func (l coordinatorLog) Index() int32 { return l.ID().Index }

func (l coordinatorLog) Replay(ctx context.Context, fn func(batch.Batch) error) error {
	bounds := l.Bounds()
	return l.Scan(ctx, bounds.Start, bounds.End, fn)
}

func (l coordinatorLog) Append(b batch.Batch) (int64, func(context.Context) error, error) {
	// It waits only for a handover or a change of durability.
	ctx, cancel := context.WithTimeout(context.Background(), limits.CoordinatorWriteWait)
	defer cancel()
	receipt, err := l.Partition.Append(ctx, b, owner.AppendOptions{Coordinator: true})
	return receipt.Base, func(ctx context.Context) error { return l.Wait(ctx, receipt.End) }, err
}

func (l coordinatorLog) Confirm(ctx context.Context) error {
	_, err := l.Partition.Confirm(ctx)
	return err
}
