// Package admin answers Kafka's administrative requests, one API a file. Any
// broker answers any of them, because the state is in etcd: there is no
// controller to forward to. Checks come in Kafka's order, so that a request
// with two faults gets the same code.
//
// A partition has one replica, which is its owner. Of a list of replicas, Tarn
// checks all and uses the first.
package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/tarn/tarn/metadata"
)

// Admin is one broker's view of the cluster.
type Admin struct {
	Store *metadata.Store
	// Writer is this run of the broker, and Self how clients know it.
	Writer *metadata.Writer
	Self   metadata.Identity

	DefaultPartitions int32
	AutoCreate        bool
	BucketURL         string
	TableFreshness    time.Duration
	EnforcesACLs      bool
	// FixedUser, if any, has its password from the broker's flags.
	FixedUser string
}

// untimedMillis bounds the requests that have no timeout of their own. Clients wait 30 s.
const untimedMillis = 25_000

// refusal is an error with its Kafka code.
type refusal struct {
	kind *kerr.Error
	text string
}

func (r refusal) Error() string { return r.text }

func refuse(kind *kerr.Error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

func noTopic(name string) error {
	return refuse(kerr.UnknownTopicOrPartition, "topic %.300q does not exist", name)
}

// outcome returns a reply's code and message for err.
func outcome(err error) (code int16, message *string) {
	if err == nil {
		return 0, nil
	}
	// What is left is etcd's silence. As with Kafka's controller, the change may yet be made.
	r := refusal{kerr.RequestTimedOut, err.Error()}
	switch {
	case errors.As(err, &r), errors.As(err, &r.kind):
	case errors.Is(err, metadata.ErrTopicExists):
		r.kind = kerr.TopicAlreadyExists
	case errors.Is(err, metadata.ErrNoTopic):
		r.kind = kerr.UnknownTopicOrPartition
	case errors.Is(err, metadata.ErrBadTopicName):
		r.kind = kerr.InvalidTopicException
	case errors.Is(err, metadata.ErrBadSettings), errors.Is(err, metadata.ErrTableClaimed):
		r.kind = kerr.InvalidConfig
	case errors.Is(err, metadata.ErrTooManyPartitions), errors.Is(err, metadata.ErrTooMany):
		r.kind = kerr.PolicyViolation
	case errors.Is(err, metadata.ErrFenced):
		r.kind = kerr.NotController // sends the client to another broker
	}
	return r.kind.Code, &r.text
}

// refresh lets a request see what was changed through other brokers. While etcd
// is down, the mirror is the best answer there is.
func (a *Admin) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = a.Store.Sync(ctx)
}

// within bounds a request by its own timeout. Some clients send 0 to mean "do
// not wait for leaders", so there is always time for the write itself.
func within(ctx context.Context, timeoutMillis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(time.Duration(timeoutMillis)*time.Millisecond, 10*time.Second))
}

// each runs n independent changes a few at a time, so that etcd syncs them in groups.
func each(n int, change func(i int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			change(i)
			return nil
		})
	}
	_ = group.Wait()
}

// distinct returns the first item of each key, and which keys came again.
func distinct[T any, K comparable](items []T, key func(T) K) (first []T, repeated map[K]bool) {
	repeated = map[K]bool{}
	for _, item := range items {
		k := key(item)
		_, seen := repeated[k]
		if repeated[k] = seen; !seen {
			first = append(first, item)
		}
	}
	return first, repeated
}

var errRepeatedTopic = refuse(kerr.InvalidRequest, "the request names the topic twice")

// liveTopics returns the topics that clients can see, by name.
func (a *Admin) liveTopics() (live []*metadata.Topic) {
	for _, t := range a.Store.Topics() {
		if !t.Deleted {
			live = append(live, t)
		}
	}
	return live
}

// topicOf returns the live topic that has the partition.
func (a *Admin) topicOf(name string, index int32) (*metadata.Topic, error) {
	t := a.Store.Topic(name)
	if t == nil {
		return nil, noTopic(name)
	}
	if index < 0 || index >= t.Partitions {
		return nil, refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", name, index)
	}
	return t, nil
}

// updateTopic stores a change to a topic, or only checks it.
func (a *Admin) updateTopic(ctx context.Context, t *metadata.Topic, validateOnly bool, change func(*metadata.Topic) error) error {
	if !validateOnly {
		return a.Store.UpdateTopic(ctx, t.ID, change)
	}
	trial := *t
	trial.Configs = editable(t.Configs)
	if err := change(&trial); err != nil {
		return err
	}
	return a.Store.CheckTopic(ctx, &trial)
}

// editable returns a copy of configs that is never nil.
func editable(configs map[string]string) map[string]string {
	own := map[string]string{}
	maps.Copy(own, configs)
	return own
}
