package group

import (
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/coordinator/script"
	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/settings"
)

// world plays the files in testdata against the group "g". A command names a
// client, which remembers its member id and generation as a real one would.
// Partition 0 of topic t is written t0.
type world struct {
	*script.Stage[*Machine]
	topics   map[string]Topic
	settings settings.Group
	delay    time.Duration
	clients  map[string]*client
	guard    *Guard
	serial   int
}

type client struct {
	id         string
	instance   *string
	generation int32
}

func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := &world{topics: map[string]Topic{}, clients: map[string]*client{}}
		w.Stage = script.NewStage(t, func() *Machine {
			return New(Config{Cluster: w, InitialRebalanceDelay: w.delay, NewID: w.newID})
		})
		w.Play(path, map[string]func(script.Command){
			"topic": w.topic, "join": w.join, "sync": w.sync, "heartbeat": w.heartbeat, "leave": w.leave, "beat": w.beat,
			"commit": w.commit, "marker": w.marker, "fetch": w.fetch, "delete": w.delete, "describe": w.describe, "list": w.list,
			"guard":   func(c script.Command) { w.guard = w.Machine.Guard(int64(c.Int("producer", 0))) },
			"records": func(script.Command) { w.PrintLog() },
			"set": func(c script.Command) {
				w.delay = time.Duration(c.Millis("delay", "0s")) * time.Millisecond
				w.settings = settings.Group{SessionTimeoutMs: int64(c.Millis("session", "0s"))}
				w.Move()
			},
		})
	})
}

func (w *world) newID() string {
	w.serial++
	return strconv.Itoa(w.serial)
}

func (w *world) Topics() iter.Seq[Topic]             { return maps.Values(w.topics) }
func (w *world) GroupSettings(string) settings.Group { return w.settings }

func (w *world) TopicByName(name string) (Topic, bool) {
	topic, ok := w.topics[name]
	return topic, ok
}

func (w *world) TopicByID(id ids.Topic) (Topic, bool) {
	topic, ok := w.topics[string(id[:1])]
	return topic, ok && topic.ID == id
}

func (w *world) topic(c script.Command) {
	name := c.Word(0)
	w.topics[name] = Topic{ID: ids.Topic{name[0], byte(c.Int("incarnation", 0))}, Name: name, Partitions: c.Int("partitions", 2)}
	if c.Has("deleted") {
		delete(w.topics, name)
	}
}

func (w *world) client(c script.Command) *client {
	if w.clients[c.Word(0)] == nil {
		w.clients[c.Word(0)] = &client{instance: c.Optional("instance"), generation: -1}
	}
	return w.clients[c.Word(0)]
}

func spell(topic string, indexes []int32) (text string) {
	for _, index := range indexes {
		text += fmt.Sprintf(" %s%d", topic, index)
	}
	return text
}

func (w *world) join(c script.Command) {
	me := w.client(c)
	req := &kmsg.JoinGroupRequest{
		Version: int16(c.Int("v", 3)), Group: "g", MemberID: c.Text("id", me.id), InstanceID: me.instance, ProtocolType: c.Text("type", "consumer"),
		SessionTimeoutMillis: c.Millis("session", "10s"), RebalanceTimeoutMillis: c.Millis("rebalance", "30s"),
	}
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: strings.Split(c.Text("topics", "t"), ",")}
	for _, p := range c.List("owns") {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: p[:1], Partitions: []int32{c.Number(p[1:])}})
	}
	for name := range strings.SplitSeq(c.Text("protocols", "range"), ",") {
		req.Protocols = append(req.Protocols, protocol{Name: name, Metadata: subscription.AppendTo(nil)})
	}
	if err := CheckJoin(req); err != nil {
		w.Printf("%s join: %s", c.Word(0), script.Outcome(err))
		return
	}
	w.Step(func(s *step) {
		w.Machine.Join(s, Client{ID: c.Word(0)}, req, func(r *kmsg.JoinGroupResponse) {
			me.id = r.MemberID
			if r.ErrorCode != 0 {
				w.Printf("%s join: %s %s", c.Word(0), script.CodeName(r.ErrorCode), r.MemberID)
				return
			}
			me.generation = r.Generation
			var members []string
			for _, member := range r.Members {
				members = append(members, member.MemberID)
			}
			if r.SkipAssignment {
				members = append(members, "(skip assignment)")
			}
			w.Printf("%s join: %s generation=%d %s leader=%s %s", c.Word(0), r.MemberID, r.Generation, *r.Protocol, r.LeaderID, strings.Join(members, " "))
		})
	})
}

func (w *world) sync(c script.Command) {
	me := w.client(c)
	req := &kmsg.SyncGroupRequest{Group: "g", MemberID: me.id, InstanceID: me.instance, Generation: c.Int("generation", me.generation), Protocol: c.Optional("protocol")}
	for name, other := range w.clients {
		var given kmsg.ConsumerMemberAssignment
		for _, p := range c.List(name) {
			given.Topics = append(given.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p[:1], Partitions: []int32{c.Number(p[1:])}})
		}
		if given.Topics != nil {
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id, MemberAssignment: given.AppendTo(nil)})
		}
	}
	w.Step(func(s *step) {
		w.Machine.Sync(s, req, func(r *kmsg.SyncGroupResponse) {
			var given kmsg.ConsumerMemberAssignment
			text := script.CodeName(r.ErrorCode)
			if given.ReadFrom(r.MemberAssignment) == nil {
				for _, t := range given.Topics {
					text += spell(t.Topic, t.Partitions)
				}
			}
			w.Printf("%s sync: %s", c.Word(0), text)
		})
	})
}

func (w *world) heartbeat(c script.Command) {
	me := w.client(c)
	req := &kmsg.HeartbeatRequest{Group: "g", MemberID: me.id, InstanceID: me.instance, Generation: c.Int("generation", me.generation)}
	w.Step(func(s *step) { w.Printf("%s heartbeat: %s", c.Word(0), script.Outcome(w.Machine.Heartbeat(s, req))) })
}

func (w *world) leave(c script.Command) {
	me := w.client(c)
	w.Step(func(s *step) {
		outcomes := w.Machine.Leave(s, "g", []kmsg.LeaveGroupRequestMember{{MemberID: me.id, InstanceID: me.instance}})
		w.Printf("%s leave: %s", c.Word(0), script.CodeName(outcomes[0].ErrorCode))
	})
}

// beat is a ConsumerGroupHeartbeat. A client's first one joins.
func (w *world) beat(c script.Command) {
	me := w.client(c)
	me.id = c.Word(0)
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: me.id, InstanceID: me.instance, MemberEpoch: c.Int("epoch", max(me.generation, 0)), RebalanceTimeoutMillis: -1,
		SubscribedTopicNames: c.List("topics"), SubscribedTopicRegex: c.Optional("regex"), ServerAssignor: c.Optional("assignor"),
	}
	if req.MemberEpoch == 0 {
		req.RebalanceTimeoutMillis = c.Millis("rebalance", "30s")
	}
	if req.MemberEpoch == 0 || c.List("owns") != nil {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	for _, p := range c.List("owns") {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: w.topics[p[:1]].ID, Partitions: []int32{c.Number(p[1:])}})
	}
	var r *kmsg.ConsumerGroupHeartbeatResponse
	err := CheckConsumerHeartbeat(req)
	if err == nil {
		w.Step(func(s *step) { r, err = w.Machine.ConsumerHeartbeat(s, Client{ID: me.id}, req) })
	}
	if err != nil {
		w.Printf("%s beat: %s", me.id, script.Outcome(err))
		return
	}
	me.generation = r.MemberEpoch
	var given string
	if r.Assignment != nil {
		given = "gets"
		for _, t := range r.Assignment.Topics {
			given += spell(string(t.TopicID[:1]), t.Partitions)
		}
		if len(r.Assignment.Topics) == 0 {
			given += " nothing"
		}
	}
	w.Printf("%s beat: epoch=%d %s", me.id, r.MemberEpoch, given)
}

func (w *world) commit(c script.Command) {
	me, p := w.client(c), c.Word(1)
	commit := &Commit{
		Group: "g", MemberID: me.id, InstanceID: me.instance, Generation: c.Int("generation", me.generation),
		KnowsEpochs: !c.Has("old"), RetentionMs: int64(c.Millis("retention", "-1ms")),
	}
	commit.Add(w.topics[p[:1]], nil, c.Number(p[1:]), int64(c.Number(c.Word(2))), -1, new(strings.Repeat("x", int(c.Int("metadata", 0)))))
	if id := c.Int("producer", -1); id >= 0 {
		commit.Producer, commit.Guard, w.guard = &coordinator.Producer{ID: int64(id)}, w.guard, nil
	}
	w.Step(func(s *step) {
		w.Printf("%s commit: %s", c.Word(0), script.CodeName(commit.Codes(w.Machine.Commit(s, commit))[0]))
	})
}

func (w *world) marker(c script.Command) {
	w.Step(func(s *step) {
		s.Proposal = &coordinator.Entry{Producer: &coordinator.Producer{ID: int64(c.Int("producer", 0))}, Marker: &coordinator.Marker{Commit: c.Has("commit")}}
	})
}

func (w *world) fetch(c script.Command) {
	req := &kmsg.OffsetFetchRequestGroup{Group: "g", MemberID: c.Optional("member"), MemberEpoch: c.Int("epoch", -1)}
	for _, p := range c.List("only") {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: p[:1], Partitions: []int32{c.Number(p[1:])}})
	}
	topics, err := w.Machine.Fetch(req, c.Has("stable"))
	text := script.Outcome(err)
	for _, t := range topics {
		for _, p := range t.Partitions {
			text += fmt.Sprintf(" %s%d=%d", t.Topic, p.Partition, p.Offset)
			if p.ErrorCode != 0 {
				text += " " + script.CodeName(p.ErrorCode)
			}
		}
	}
	w.Printf("fetch: %s", text)
}

func (w *world) delete(c script.Command) {
	w.Step(func(s *step) {
		p := c.Word(0)
		if p == "group" {
			w.Printf("delete: %s", script.Outcome(w.Machine.Delete(s, "g")))
			return
		}
		topics, err := w.Machine.DeleteOffsets(s, &kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: p[:1], Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: c.Number(p[1:])}}},
		}})
		if err != nil {
			w.Printf("delete: %s", script.Outcome(err))
		} else {
			w.Printf("delete %s: %s", p, script.CodeName(topics[0].Partitions[0].ErrorCode))
		}
	})
}

func (w *world) describe(script.Command) {
	if d, err := w.Machine.DescribeConsumer("g"); err == nil {
		text := fmt.Sprintf("consumer %s epoch=%d %s", d.State, d.Epoch, d.AssignorName)
		for _, member := range d.Members {
			text += fmt.Sprintf(" | %s@%d", member.MemberID, member.MemberEpoch)
			for _, t := range member.Assignment.TopicPartitions {
				text += spell(t.Topic, t.Partitions)
			}
		}
		w.Printf("describe: %s", text)
		return
	}
	d, _ := w.Machine.Describe("g")
	text := d.State + " " + d.Protocol
	for _, member := range d.Members {
		text += " " + member.MemberID
	}
	w.Printf("describe: %s", text)
}

func (w *world) list(c script.Command) {
	text := "list:"
	for _, g := range w.Machine.List(&kmsg.ListGroupsRequest{StatesFilter: c.List("states"), TypesFilter: c.List("types")}) {
		text += fmt.Sprintf(" %s %s %s", g.Group, g.GroupType, g.GroupState)
	}
	w.Printf("%s", text)
}

func TestNewerRecordsAreRefusedByName(t *testing.T) {
	for want, record := range map[string]coordinator.Record{
		"offset format 5 is newer":         {Key: offsetKey("g", partition{}), Value: []byte{0, 5}},
		"classic group format 4 is newer":  {Key: classicKey("g"), Value: []byte{0, 4}},
		"consumer group format 1 is newer": {Key: groupKey(kindGroupEpoch, "g"), Value: []byte{0, 1}},
		"group record kind 99 is newer":    {Key: groupKey(99, "g")},
	} {
		require.ErrorContains(t, New(Config{}).Apply(coordinator.Entry{Records: []coordinator.Record{record}}), want)
	}
}
