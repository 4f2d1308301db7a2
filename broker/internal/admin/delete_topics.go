package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
)

// target is a topic to delete, by name or by id.
type target struct {
	name  string
	named bool
	id    ids.Topic
}

// DeleteTopics frees the names at once. The data goes later, and only after a table has it.
func (a *Admin) DeleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	var targets []target
	for _, name := range req.TopicNames {
		targets = append(targets, target{name: name, named: true})
	}
	for _, t := range req.Topics {
		if t.Topic == nil {
			targets = append(targets, target{id: t.TopicID})
		} else {
			targets = append(targets, target{*t.Topic, true, t.TopicID})
		}
	}
	targets, repeated := distinct(targets, func(t target) target { return t })

	// A stale mirror must not pass for a topic's absence.
	stale := a.Store.Sync(ctx)
	resp := req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	resp.Topics = make([]kmsg.DeleteTopicsResponseTopic, len(targets))
	each(len(targets), func(i int) {
		t, err := targets[i], stale
		if repeated[t] {
			err = errRepeatedTopic
		} else if err == nil {
			err = a.deleteTopic(ctx, &t)
		}
		result := &resp.Topics[i]
		if result.TopicID = t.id; t.named {
			result.Topic = &t.name
		}
		result.ErrorCode, result.ErrorMessage = outcome(err)
	})
	return resp
}

// deleteTopic also fills in whichever of the name and the id was not given.
func (a *Admin) deleteTopic(ctx context.Context, t *target) error {
	if t.named == (t.id != ids.Topic{}) {
		return refuse(kerr.InvalidRequest, "give either the topic's name or its id")
	}
	name, topic := t.name, a.Store.TopicByID(t.id)
	if t.named {
		topic = a.Store.Topic(name)
	} else if topic == nil || topic.Deleted {
		return refuse(kerr.UnknownTopicID, "no topic has this id")
	} else {
		name = topic.Name
	}
	if !access.From(ctx).May(access.Delete, access.Cluster) {
		if permit.Check(ctx, access.Describe, access.Topic(name)) != nil {
			return refuse(kerr.TopicAuthorizationFailed, "%s is not allowed Describe on the topic", access.From(ctx).Principal())
		}
		if t.name, t.named = name, true; topic != nil {
			if err := permit.Topic(ctx, name); err != nil {
				return err
			}
		}
	}
	if topic == nil {
		return noTopic(name)
	}
	*t = target{topic.Name, true, topic.ID}
	if settings.Internal(topic.Name) {
		return refuse(kerr.InvalidRequest, "internal topic %s cannot be deleted", topic.Name)
	}
	err := a.Store.DeleteTopic(ctx, topic.ID)
	audit(ctx, err, access.Topic(name), "delete")
	return err
}
