package group

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator/script"
	"github.com/tarn/tarn/internal/ids"
)

// consumer is a well-behaved KIP-848 client.
type consumer struct {
	id     string
	epoch  int32
	topics []string
	given  assignment // by the last answer
	held   assignment // which may lag behind
}

func (c *consumer) heartbeat(w *world, loseAnswer bool) {
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: c.topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	for _, t := range c.held.byTopic() {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.id, Partitions: t.indexes})
	}
	w.Step(func(s *step) {
		switch resp, err := w.Machine.ConsumerHeartbeat(s, Client{}, req); {
		case loseAnswer:
		case err != nil || c.epoch == epochLeave:
			c.epoch, c.given, c.held = epochJoin, nil, assignment{}
		default:
			c.epoch, c.given = resp.MemberEpoch, assignment{}
			for _, t := range resp.Assignment.Topics {
				for _, index := range t.Partitions {
					c.given[ids.Partition{Topic: t.TopicID, Index: index}] = 0
				}
			}
			// It starts on new partitions at once, and is slow to stop.
			maps.Copy(c.held, c.given)
		}
	})
}

func (c *consumer) revoke() {
	maps.DeleteFunc(c.held, func(p ids.Partition, _ int32) bool { return !c.given.has(p) })
}

func TestNoPartitionIsEverHeldTwice(t *testing.T) {
	names := []string{"t", "u", "v"}
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := &world{topics: map[string]Topic{}}
		w.Stage = script.NewStage(t, func() *Machine { return New(Config{Cluster: w}) })
		grow := func(name string) {
			w.topics[name] = Topic{ID: ids.Topic{name[0]}, Name: name, Partitions: w.topics[name].Partitions + 2}
		}
		var consumers []*consumer
		for i := range 5 {
			grow(names[i%len(names)])
			consumers = append(consumers, &consumer{id: fmt.Sprint(i), topics: names, held: assignment{}})
		}
		holders := func() map[ids.Partition]*consumer {
			all := map[ids.Partition]*consumer{}
			for _, c := range consumers {
				for p := range c.held {
					require.Nil(t, all[p], "seed %d", seed)
					all[p] = c
				}
			}
			return all
		}

		for range 200 {
			switch c := consumers[r.IntN(len(consumers))]; r.IntN(20) {
			case 0:
				c.topics = names[r.IntN(len(names)):]
			case 1:
				c.epoch, c.held = epochLeave, assignment{}
				c.heartbeat(w, false)
			case 2:
				grow(names[r.IntN(len(names))])
			case 3:
				w.Compact()
				w.Move()
			case 4, 5, 6, 7, 8:
				c.revoke()
			default:
				c.heartbeat(w, r.IntN(5) == 0)
			}
			holders()
		}

		// Left in peace, the group hands every partition out.
		consumers[0].topics = names
		for range 6 {
			for _, c := range consumers {
				c.heartbeat(w, false)
				c.revoke()
			}
			w.Wait(time.Second)
		}
		total := 0
		for _, topic := range w.topics {
			total += int(topic.Partitions)
		}
		require.Len(t, holders(), total, "seed %d", seed)
		require.Equal(t, stateStable, w.Machine.groups["g"].consumer.state(), "seed %d", seed)
	}
}
