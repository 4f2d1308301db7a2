package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/retry"
	"github.com/tarn/tarn/metadata"
)

const (
	// glanceWait bounds the search for a figure that a reply can do without.
	glanceWait = 3 * time.Second
	// changeMillis is the timeout of a Kafka request that changes something.
	changeMillis = 20_000

	// The timestamps of ListOffsets that stand for the ends of a log.
	latest, earliest = -1, -2
	// noNode is the owner of a partition that has none.
	noNode = -1
)

// ask sends one request to a broker.
func ask[Resp kmsg.Response](ctx context.Context, g *Gateway, node int32, req kmsg.Request) (none Resp, _ error) {
	if node == noNode {
		return none, errors.New("a partition has no owner at the moment")
	}
	resp, err := g.Kafka.Request(ctx, node, req)
	if err != nil {
		return none, fmt.Errorf("broker %d does not answer: %w", node, err)
	}
	return resp.(Resp), nil
}

// askHere is for the requests that any broker answers.
func askHere[Resp kmsg.Response](ctx context.Context, g *Gateway, req kmsg.Request) (Resp, error) {
	return ask[Resp](ctx, g, g.Kafka.NodeID(), req)
}

// refusal words Kafka's error code about a thing, such as `topic "a"`, for HTTP.
func refusal(code int16, message *string, thing string) error {
	kind := kerr.TypedErrorForCode(code)
	if kind == nil {
		return nil
	}
	status, text := http.StatusBadRequest, thing+": "+kind.Description
	switch kind {
	case kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return api.Errorf(http.StatusForbidden, "no ACL allows that on %s", thing)
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.GroupIDNotFound:
		return api.Errorf(http.StatusNotFound, "there is no %s", thing)
	case kerr.TopicAlreadyExists:
		return api.Errorf(http.StatusConflict, "%s already exists", thing)
	case kerr.MessageTooLarge:
		status = http.StatusRequestEntityTooLarge
	case kerr.UnknownServerError:
		status = http.StatusInternalServerError
	default:
		if kind.Retriable {
			status = http.StatusServiceUnavailable
		}
	}
	if message != nil && *message != "" {
		text = *message
	}
	return &api.Error{Status: status, Message: text}
}

func aTopic(name string) string { return fmt.Sprintf("topic %.300q", name) }
func aGroup(name string) string { return fmt.Sprintf("group %.300q", name) }

// passing reports whether another attempt may do better.
func passing(err error) bool {
	status := api.StatusOf(err)
	return err != nil && (status == 0 || status == http.StatusServiceUnavailable)
}

// persist repeats an attempt while partitions move, until ctx ends.
func persist(ctx context.Context, attempt func() error) error {
	for pause := retry.New(); ; {
		if err := attempt(); !passing(err) || pause.Wait(ctx) != nil {
			return err
		}
	}
}

// partition is a partition as Kafka's requests name it.
type partition struct {
	topic string
	index int32
}

// topic returns a topic that the caller may describe, also one that another broker has just made.
func (g *Gateway) topic(ctx context.Context, name string) (*metadata.Topic, error) {
	resp, err := askHere[*kmsg.MetadataResponse](ctx, g, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}})
	if err != nil {
		return nil, err
	}
	// A name that no topic can have is merely absent.
	if code := resp.Topics[0].ErrorCode; code != 0 && code != kerr.InvalidTopicException.Code {
		return nil, refusal(code, nil, aTopic(name))
	}
	if t := g.Store.Topic(name); t != nil {
		return t, nil
	}
	return nil, refusal(kerr.UnknownTopicOrPartition.Code, nil, aTopic(name))
}

// refresh lets a request see what was just changed through another broker.
// While etcd is down, the mirror is the best answer there is.
func (g *Gateway) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = g.Store.Sync(ctx)
}

func (g *Gateway) owner(p ids.Partition) int32 {
	if w, ok := g.Store.WriterInfo(g.Store.Ownership(p).Owner); ok && !w.Fenced {
		return w.NodeID
	}
	return noNode
}

// eachOwner calls fn for all the owners of some partitions at once, and returns the worst error.
func (g *Gateway) eachOwner(partitions []partition, fn func(node int32, owned []partition) error) error {
	byOwner := map[int32][]partition{}
	var gone error
	for _, p := range partitions {
		if t := g.Store.Topic(p.topic); t == nil {
			gone = refusal(kerr.UnknownTopicOrPartition.Code, nil, aTopic(p.topic))
		} else {
			node := g.owner(t.Partition(p.index))
			byOwner[node] = append(byOwner[node], p)
		}
	}
	outcomes := make(chan error, len(byOwner))
	for node, owned := range byOwner {
		go func() { outcomes <- fn(node, owned) }()
	}
	err := gone
	for range byOwner {
		err = worse(err, <-outcomes)
	}
	return err
}

// worse prefers a verdict to an error that may pass.
func worse(a, b error) error {
	if a == nil || b != nil && passing(a) {
		return b
	}
	return a
}

// offsets finds an offset by time in each partition. With an error, it still returns those that it has found.
func (g *Gateway) offsets(ctx context.Context, partitions []partition, timestamp int64, isolation int8) (map[partition]int64, error) {
	var mu sync.Mutex
	found := make(map[partition]int64, len(partitions))
	return found, persist(ctx, func() error {
		missing := slices.DeleteFunc(slices.Clone(partitions), func(p partition) bool { _, ok := found[p]; return ok })
		return g.eachOwner(missing, func(node int32, owned []partition) error {
			req := &kmsg.ListOffsetsRequest{ReplicaID: -1, IsolationLevel: isolation}
			for _, p := range owned {
				if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.topic {
					req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
				}
				t := &req.Topics[len(req.Topics)-1]
				t.Partitions = append(t.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp})
			}
			resp, err := ask[*kmsg.ListOffsetsResponse](ctx, g, node, req)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode == 0 {
						found[partition{t.Topic, p.Partition}] = p.Offset
					}
					err = worse(err, ownerRefusal(p.ErrorCode, nil, t.Topic))
				}
			}
			return err
		})
	})
}

// ownerRefusal is refusal for an owner's answer. An owner that does not know a
// topic is a moment behind this broker, or a moment ahead; the next attempt tells.
func ownerRefusal(code int16, message *string, topic string) error {
	if code == kerr.UnknownTopicOrPartition.Code || code == kerr.UnknownTopicID.Code {
		code = kerr.NotLeaderForPartition.Code
	}
	return refusal(code, message, aTopic(topic))
}

// ends returns the end offsets that can be had soon.
func (g *Gateway) ends(ctx context.Context, partitions []partition) map[partition]int64 {
	ctx, cancel := context.WithTimeout(ctx, glanceWait)
	defer cancel()
	found, _ := g.offsets(ctx, partitions, latest, 0) // the others are shown as unknown
	return found
}

// Ends is ends for one topic, by partition, with 0 for those that are not known.
func (g *Gateway) Ends(ctx context.Context, t *metadata.Topic) []int64 {
	ends := make([]int64, t.Partitions)
	for p, end := range g.ends(ctx, partitionsOf(t)) {
		ends[p.index] = end
	}
	return ends
}

func partitionsOf(topics ...*metadata.Topic) (all []partition) {
	for _, t := range topics {
		for index := range t.Partitions {
			all = append(all, partition{t.Name, index})
		}
	}
	return all
}

// known returns a map's value, or nil.
func known[K comparable](values map[K]int64, key K) *int64 {
	if value, ok := values[key]; ok {
		return &value
	}
	return nil
}

// plus is a sum that is unknown once a term is.
func plus(a, b *int64) *int64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}
