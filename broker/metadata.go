package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/reach"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

const (
	// refreshWait bounds the look at etcd before a topic is called unknown.
	refreshWait = time.Second
	// creationWait bounds making topics on demand, and their first placement.
	creationWait = 5 * time.Second
)

func (r *run) metadata(c *call, req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	resp := kmsg.NewPtrMetadataResponse()
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, t := range r.store.Topics() {
			if !t.Deleted && permit.Sees(c, access.Topic(t.Name)) {
				resp.Topics = append(resp.Topics, r.describeTopic(c, t, req))
			}
		}
	} else {
		resp.Topics = r.describeTopics(c, req)
	}

	// The brokers are listed last, so that they include every leader above.
	cluster := r.store.Cluster().ID
	resp.ClusterID, resp.ControllerID = &cluster, r.writer.Identity().NodeID // any broker takes admin requests
	for _, b := range r.brokers() {
		if b, ok := reach.Broker(c, b.Identity); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: b.NodeID, Host: b.Host, Port: b.Port, Rack: rack(b)})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = permit.Operations(c, access.Cluster)
	}
	return resp
}

func (r *run) describeTopics(c *call, req *kmsg.MetadataRequest) (described []kmsg.MetadataResponseTopic) {
	type key struct {
		id   ids.Topic
		name string
	}
	// As in Kafka, one id makes it a request by id.
	byID := slices.ContainsFunc(req.Topics, func(t kmsg.MetadataRequestTopic) bool { return t.TopicID != ids.Topic{} })
	create := !byID && (req.Version < 4 || req.AllowAutoTopicCreation) && r.cfg.AutoCreateTopics
	ctx, cancel := context.WithTimeout(c, creationWait)
	defer cancel()

	seen, refreshed := map[key]bool{}, false
	for _, wanted := range req.Topics {
		k := key{id: wanted.TopicID}
		if wanted.Topic != nil && !byID {
			k.name = *wanted.Topic
		}
		if seen[k] || byID && k.id == (ids.Topic{}) {
			continue
		}
		seen[k] = true
		t, err := r.topic(ctx, byID, k.id, k.name)
		if err != nil && !permit.Refused(err) && !refreshed {
			refreshed = true
			r.refresh(ctx)
			t, err = r.topic(ctx, byID, k.id, k.name)
		}
		if err != nil && !permit.Refused(err) && create {
			err = cmp.Or(permit.Creation(ctx, k.name), err)
		}
		switch {
		case err == nil || permit.Refused(err):
		case !byID && metadata.CheckTopicName(k.name) != nil:
			err = kerr.InvalidTopicException
		case create:
			t, err = r.createOnDemand(ctx, k.name)
		}
		if err == nil {
			described = append(described, r.describeTopic(c, t, req))
			continue
		}
		missing := kmsg.NewMetadataResponseTopic()
		if missing.ErrorCode, missing.TopicID = r.code(err), k.id; !byID || req.Version < 12 {
			missing.Topic = &k.name
		}
		if req.IncludeTopicAuthorizedOperations && !byID && !permit.Refused(err) {
			missing.AuthorizedOperations = permit.Operations(c, access.Topic(k.name))
		}
		described = append(described, missing)
	}
	return described
}

// refresh lets a request see what was just changed through another broker.
// While etcd is down, the mirror is the best answer there is.
func (r *run) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	_ = r.store.Sync(ctx)
}

// createOnDemand makes a topic that a client asked about, and waits a little for its owners.
func (r *run) createOnDemand(ctx context.Context, name string) (*metadata.Topic, error) {
	partitions, configs := r.cfg.DefaultPartitions, map[string]string(nil)
	if internal, ok := internalTopics[name]; ok {
		partitions, configs = internal.partitions, internal.configs
	}
	_, err := r.store.CreateTopic(ctx, name, partitions, configs)
	if err == nil {
		access.From(ctx).Changed(access.Topic(name), "create on demand")
	} else if errors.Is(err, metadata.ErrBadTopicName) {
		return nil, kerr.InvalidTopicException
	}
	t := r.store.Topic(name)
	if t == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	for p := range t.All() {
		for layout := r.store.Layout(); r.store.Ownership(p).Owner == 0 && r.store.AwaitLayout(ctx, layout) == nil; {
			layout = r.store.Layout()
		}
	}
	return t, nil
}

func (r *run) describeTopic(ctx context.Context, t *metadata.Topic, req *kmsg.MetadataRequest) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID = &t.Name, t.ID
	_, described.IsInternal = internalTopics[t.Name]
	if req.IncludeTopicAuthorizedOperations {
		described.AuthorizedOperations = permit.Operations(ctx, access.Topic(t.Name))
	}
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
	for id := range t.All() {
		leader, epoch, ok := r.leader(id)
		p := kmsg.MetadataResponseTopicPartition{Partition: id.Index, Leader: -1, LeaderEpoch: epoch, ErrorCode: kerr.LeaderNotAvailable.Code}
		if _, reached := reach.Broker(ctx, leader.Identity); ok && !reached && req.Version >= 6 {
			p.ErrorCode = kerr.ListenerNotFound.Code
		} else if ok && reached {
			p.Leader, p.Replicas, p.ErrorCode = leader.NodeID, []int32{leader.NodeID}, 0
			p.ISR = p.Replicas
		}
		described.Partitions[id.Index] = p
	}
	return described
}
