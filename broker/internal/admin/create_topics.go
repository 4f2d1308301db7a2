package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

// CreateTopics takes any replication factor, because the WAL and the bucket keep the copies.
func (a *Admin) CreateTopics(ctx context.Context, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	a.refresh(ctx)
	wanted, repeated := distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var total int64
	for i := range wanted {
		total += int64(max(a.partitionsOf(&wanted[i]), 0))
	}

	resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
	resp.Topics = make([]kmsg.CreateTopicsResponseTopic, len(wanted))
	created := make([]*metadata.Topic, len(wanted))
	each(len(wanted), func(i int) {
		var err error
		switch {
		case repeated[wanted[i].Topic]:
			err = errRepeatedTopic
		case total > limits.NewPartitions:
			err = refuse(kerr.PolicyViolation, "the request makes %d partitions, and the limit is %d", total, limits.NewPartitions)
		default:
			created[i], err = a.createTopic(ctx, &wanted[i], req.ValidateOnly)
		}
		resp.Topics[i] = a.creationResult(ctx, wanted[i].Topic, created[i], err)
	})
	if !req.ValidateOnly {
		a.awaitOwners(ctx, req.TimeoutMillis, created)
	}
	return resp
}

func (a *Admin) partitionsOf(want *kmsg.CreateTopicsRequestTopic) int32 {
	switch {
	case len(want.ReplicaAssignment) > 0:
		return int32(len(want.ReplicaAssignment))
	case want.NumPartitions == -1:
		return a.DefaultPartitions
	default:
		return want.NumPartitions
	}
}

func (a *Admin) createTopic(ctx context.Context, want *kmsg.CreateTopicsRequestTopic, validateOnly bool) (*metadata.Topic, error) {
	if err := cmp.Or(permit.Creation(ctx, want.Topic), a.Store.CheckNewTopicName(want.Topic)); err != nil {
		return nil, err
	}
	if settings.Internal(want.Topic) || want.Topic == "__cluster_metadata" {
		return nil, refuse(kerr.InvalidRequest, "the name %s is reserved for an internal topic", want.Topic)
	}
	t := &metadata.Topic{ID: ids.NewTopic(), Name: want.Topic, Partitions: a.partitionsOf(want), Configs: map[string]string{}}
	for _, c := range want.Configs {
		if c.Value == nil {
			return nil, refuse(kerr.InvalidConfig, "setting %.200q has no value", c.Name)
		}
		t.Configs[settings.TidyKey(c.Name)] = *c.Value
	}
	if err := checkReach(ctx, t.Name, settings.Table{}, t.Configs); err != nil {
		return nil, err
	}
	if err := a.Store.CheckTopic(ctx, t); err != nil {
		return nil, err
	}
	owners, err := a.checkShape(want)
	if err != nil {
		return nil, err
	}
	if validateOnly {
		return t, nil
	}
	created, err := a.Store.CreateTopic(ctx, t.Name, t.Partitions, t.Configs)
	if audit(ctx, err, access.Topic(t.Name), "create with partitions=%d%s", t.Partitions, spell(t.Configs)); err != nil {
		return nil, err
	}
	return created, a.pin(ctx, created, 0, owners)
}

// checkShape checks the counts of partitions and replicas, and returns the owners, if the request names any.
func (a *Admin) checkShape(want *kmsg.CreateTopicsRequestTopic) ([]ids.Writer, error) {
	manual := len(want.ReplicaAssignment) > 0
	switch {
	case manual && (want.NumPartitions != -1 || want.ReplicationFactor != -1):
		return nil, refuse(kerr.InvalidRequest, "with an assignment, the partition count and the replication factor must be -1")
	case want.ReplicationFactor == 0 || want.ReplicationFactor < -1:
		return nil, refuse(kerr.InvalidReplicationFactor, "the replication factor must be positive, or -1 for the default")
	case want.NumPartitions == 0 || want.NumPartitions < -1:
		return nil, refuse(kerr.InvalidPartitions, "the partition count must be positive, or -1 for the default")
	case !manual:
		return nil, nil
	}
	lists, seen := make([][]int32, len(want.ReplicaAssignment)), map[int32]bool{}
	for _, p := range want.ReplicaAssignment {
		if p.Partition < 0 || int(p.Partition) >= len(lists) || seen[p.Partition] {
			return nil, refuse(kerr.InvalidReplicaAssignment, "the assignment must number its partitions from 0, each once")
		}
		lists[p.Partition], seen[p.Partition] = p.Replicas, true
	}
	return a.brokers().owners(lists)
}

func (a *Admin) creationResult(ctx context.Context, name string, t *metadata.Topic, err error) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic, result.Configs = name, []kmsg.CreateTopicsResponseTopicConfig{}
	if result.ErrorCode, result.ErrorMessage = outcome(err); err != nil {
		return result
	}
	if result.TopicID = t.ID; !access.From(ctx).May(access.DescribeConfigs, access.Topic(name)) {
		result.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return result
	}
	result.NumPartitions, result.ReplicationFactor = t.Partitions, 1
	for _, c := range a.topicConfigs(t) {
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: c.Name, Value: c.Value, Source: int8(c.Source)})
	}
	return result
}
