//go:build interop

package differential

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

// A script is what both brokers' sessions have in common.
type script struct {
	space    string // starts every name, which keeps sessions apart
	served   apiRanges
	versions map[kmsg.Key]int16
	began    time.Time // later times are the brokers' own, and are masked
	random   *rand.Rand
}

// A session is one play of a scenario to one broker.
type session struct {
	script
	t          *testing.T
	broker     *broker
	conn       *conn
	mask       *mask
	transcript []exchange
}

// An exchange is a masked reply, under the scenario's label for its request.
type exchange struct {
	api     kmsg.Key
	version int16
	label   string
	request *node
	reply   *node
}

func (b *broker) play(t *testing.T, scenario func(*session), sc script) []exchange {
	s := &session{script: sc, t: t, broker: b, conn: dial(t, b.addr), mask: newMask(sc, b.addr)}
	scenario(s)
	_ = s.conn.Close()
	return s.transcript
}

func (s *session) name(name string) string { return s.space + name }

// since reports whether this session sends an API at a version or a later one.
func (s *session) since(api kmsg.Key, version int16) bool { return s.versions[api] >= version }

// atMost keeps this session's requests of an API to a version or an older one.
func (s *session) atMost(api kmsg.Key, version int16) {
	s.versions[api] = min(s.versions[api], version)
}

// send records the reply to a request.
func (s *session) send(label string, req kmsg.Request) kmsg.Response {
	resp, answered := s.try(req)
	s.record(label, req, resp, answered)
	return resp
}

// ask is for requests that only prepare or wait: the reply is not compared.
func (s *session) ask(req kmsg.Request) kmsg.Response {
	resp, answered := s.try(req)
	require.True(s.t, answered, "%s hung up on %s", s.broker.name, kmsg.NameForKey(req.Key()))
	return resp
}

// start sends a request whose reply has to wait for later ones, and returns the
// function that records it.
func (s *session) start(label string, req kmsg.Request) func() kmsg.Response {
	c := dial(s.t, s.broker.addr)
	c.write(s.versioned(req))
	return func() kmsg.Response {
		defer c.Close()
		resp, answered := c.read(req)
		s.record(label, req, resp, answered)
		return resp
	}
}

func (s *session) versioned(req kmsg.Request) kmsg.Request {
	version, ok := s.versions[kmsg.Key(req.Key())]
	require.True(s.t, ok, "%s is not served by both brokers", kmsg.NameForKey(req.Key()))
	req.SetVersion(version)
	return req
}

// try repeats a request for as long as the broker says that it is busy.
func (s *session) try(req kmsg.Request) (resp kmsg.Response, answered bool) {
	s.versioned(req)
	s.until("an answer to "+kmsg.NameForKey(req.Key()), func() bool {
		s.conn.write(req)
		if resp, answered = s.conn.read(req); !answered {
			s.conn = dial(s.t, s.broker.addr)
			return true
		}
		return !hasError(resp, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator,
			kerr.ConcurrentTransactions)
	})
	return resp, answered
}

func (s *session) record(label string, req kmsg.Request, resp kmsg.Response, answered bool) {
	e := exchange{api: kmsg.Key(req.Key()), version: req.GetVersion(), label: label, reply: &node{value: "hangs up"}}
	if answered {
		e.reply = s.mask.message(resp)
	}
	// On a copy, because an id that is only sent must not use up a name.
	scratch := *s.mask
	scratch.names, scratch.counts = maps.Clone(s.mask.names), maps.Clone(s.mask.counts)
	e.request = scratch.message(req)
	s.transcript = append(s.transcript, e)
}

func (s *session) until(what string, done func() bool) {
	deadline := time.Now().Add(harness.Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up waiting for %s from %s", what, s.broker.name)
		time.Sleep(pause)
	}
}

// A topic is named or identified, as a request's version wants it.
type topic struct {
	name string
	id   [16]byte
}

// absent is a topic that was never made.
func (s *session) absent() topic {
	id := [16]byte{15: 0xff}
	s.mask.call(id, "absent")
	return topic{s.name("absent"), id}
}

// topic makes a topic, with configs as keys and values in turn.
func (s *session) topic(name string, partitions int32, configs ...string) topic {
	req := createTopic(s.name(name), partitions, 1, configs...)
	req.Version = s.served[kmsg.CreateTopics].newest
	s.conn.write(req)
	resp, _ := s.conn.read(req)
	made := resp.(*kmsg.CreateTopicsResponse).Topics
	require.Len(s.t, made, 1)
	require.NoError(s.t, kerr.ErrorForCode(made[0].ErrorCode), "%s did not create %s", s.broker.name, name)
	s.mask.call(made[0].TopicID, name)
	s.serving(made[0].Topic)
	return topic{made[0].Topic, made[0].TopicID}
}

// serving waits until every partition of a topic answers.
func (s *session) serving(name string) {
	s.until("the partitions of "+name, func() bool {
		req := metadataOf(name)
		req.Version = s.served[kmsg.Metadata].newest
		s.conn.write(req)
		resp, _ := s.conn.read(req)
		latest := &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: timeout, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: name}}}
		for _, p := range resp.(*kmsg.MetadataResponse).Topics[0].Partitions {
			latest.Topics[0].Partitions = append(latest.Topics[0].Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: -1})
		}
		return !hasError(resp) && !hasError(s.ask(latest))
	})
}

// timeout is for the requests that name one, in milliseconds.
var timeout = int32(harness.Patience / time.Millisecond)

func oneOf[T any](s *session, choices ...T) T { return choices[s.random.IntN(len(choices))] }
