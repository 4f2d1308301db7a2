package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/api"
)

const consumerProtocol = "consumer"

// group is a group while it is being described.
type group struct {
	api.GroupDetail
	committed map[partition]int64
	holders   map[partition]string
}

func newGroup(listed kmsg.ListGroupsResponseGroup, coordinator int32) *group {
	return &group{committed: map[partition]int64{}, holders: map[partition]string{}, GroupDetail: api.GroupDetail{
		Group:      api.Group{Name: listed.Group, Type: listed.GroupType, State: listed.GroupState, Coordinator: coordinator, Topics: []api.TopicLag{}},
		MemberList: []api.Member{}, Offsets: []api.GroupOffset{},
	}}
}

// inspect adds members, offsets and lag to groups. With an error, it still adds what it could find.
func (g *Gateway) inspect(ctx context.Context, groups []*group) (err error) {
	byNode := map[int32]map[string]*group{}
	for _, gr := range groups {
		if byNode[gr.Coordinator] == nil {
			byNode[gr.Coordinator] = map[string]*group{}
		}
		byNode[gr.Coordinator][gr.Name] = gr
	}
	glance, cancel := context.WithTimeout(ctx, 2*glanceWait)
	defer cancel()
	outcomes := make(chan error, len(byNode))
	for node, own := range byNode {
		go func() { outcomes <- worse(g.readMembers(glance, node, own), g.readOffsets(glance, node, own)) }()
	}
	for range byNode {
		err = worse(err, <-outcomes)
	}

	// The ends are read after the commits, so that no lag comes out negative.
	wanted := map[partition]bool{}
	for _, gr := range groups {
		// A classic group's assignment is its leader's word, and may name anything.
		maps.DeleteFunc(gr.holders, func(p partition, _ string) bool {
			t := g.Store.Topic(p.topic)
			return t == nil || p.index < 0 || p.index >= t.Partitions || !access.From(ctx).May(access.Describe, access.Topic(p.topic))
		})
		for _, p := range gr.partitions() {
			wanted[p] = true
		}
	}
	ends := g.ends(ctx, slices.SortedFunc(maps.Keys(wanted), comparePartitions))
	for _, gr := range groups {
		gr.measure(ends)
	}
	return err
}

func comparePartitions(a, b partition) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
}

func (gr *group) partitions() []partition {
	all := slices.AppendSeq(slices.Collect(maps.Keys(gr.committed)), maps.Keys(gr.holders))
	slices.SortFunc(all, comparePartitions)
	return slices.Compact(all)
}

// measure counts lag as Kafka's tools do: a partition without a commit has none to show.
func (gr *group) measure(ends map[partition]int64) {
	counted := map[string]bool{}
	for _, p := range gr.partitions() {
		o := api.GroupOffset{Topic: p.topic, Partition: p.index, Committed: known(gr.committed, p), End: known(ends, p), Member: gr.holders[p]}
		if n := len(gr.Topics); n == 0 || gr.Topics[n-1].Topic != p.topic {
			gr.Topics = append(gr.Topics, api.TopicLag{Topic: p.topic})
		}
		if o.Committed != nil {
			if o.End != nil {
				o.Lag = new(max(*o.End-*o.Committed, 0))
			}
			sum := &gr.Topics[len(gr.Topics)-1]
			if len(counted) == 0 {
				gr.Lag = new(int64)
			}
			if !counted[p.topic] {
				counted[p.topic], sum.Lag = true, new(int64)
			}
			sum.Lag, gr.Lag = plus(sum.Lag, o.Lag), plus(gr.Lag, o.Lag)
		}
		gr.Offsets = append(gr.Offsets, o)
	}
}

func (g *Gateway) readOffsets(ctx context.Context, node int32, groups map[string]*group) error {
	req := new(kmsg.OffsetFetchRequest)
	for name := range groups {
		req.Groups = append(req.Groups, kmsg.OffsetFetchRequestGroup{Group: name, MemberEpoch: -1})
	}
	resp, err := ask[*kmsg.OffsetFetchResponse](ctx, g, node, req)
	if err != nil {
		return err
	}
	for _, found := range resp.Groups {
		err = worse(err, refusal(found.ErrorCode, nil, aGroup(found.Group)))
		for _, t := range found.Topics {
			topic := g.Store.TopicByID(t.TopicID)
			for _, p := range t.Partitions {
				if topic != nil && p.ErrorCode == 0 && p.Offset >= 0 {
					groups[found.Group].committed[partition{topic.Name, p.Partition}] = p.Offset
				}
			}
		}
	}
	return err
}

// readMembers leaves a group without members if it cannot be described, as
// when it has just gone or uses a topic that the caller may not see.
func (g *Gateway) readMembers(ctx context.Context, node int32, groups map[string]*group) error {
	var classic, modern []string
	for name, gr := range groups {
		if gr.Type == consumerProtocol {
			modern = append(modern, name)
		} else {
			classic = append(classic, name)
		}
	}
	return worse(g.readClassicMembers(ctx, node, classic, groups), g.readConsumers(ctx, node, modern, groups))
}

func (g *Gateway) readClassicMembers(ctx context.Context, node int32, names []string, groups map[string]*group) error {
	if len(names) == 0 {
		return nil
	}
	resp, err := ask[*kmsg.DescribeGroupsResponse](ctx, g, node, &kmsg.DescribeGroupsRequest{Groups: names})
	if err != nil {
		return err
	}
	for _, described := range resp.Groups {
		for _, m := range described.Members {
			var held []partition
			if assignment := new(kmsg.ConsumerMemberAssignment); described.ProtocolType == consumerProtocol && assignment.ReadFrom(m.MemberAssignment) == nil {
				for _, t := range assignment.Topics {
					held = appendPartitions(held, t.Topic, t.Partitions)
				}
			}
			groups[described.Group].addMember(m.MemberID, m.ClientID, m.ClientHost, held)
		}
	}
	return nil
}

func (g *Gateway) readConsumers(ctx context.Context, node int32, names []string, groups map[string]*group) error {
	if len(names) == 0 {
		return nil
	}
	resp, err := ask[*kmsg.ConsumerGroupDescribeResponse](ctx, g, node, &kmsg.ConsumerGroupDescribeRequest{Groups: names})
	if err != nil {
		return err
	}
	for _, described := range resp.Groups {
		for _, m := range described.Members {
			var held []partition
			for _, t := range m.Assignment.TopicPartitions {
				held = appendPartitions(held, t.Topic, t.Partitions)
			}
			groups[described.Group].addMember(m.MemberID, m.ClientID, m.ClientHost, held)
		}
	}
	return nil
}

func appendPartitions(all []partition, topic string, indexes []int32) []partition {
	for _, index := range indexes {
		all = append(all, partition{topic, index})
	}
	return all
}

func (gr *group) addMember(id, clientID, host string, held []partition) {
	gr.MemberList = append(gr.MemberList, api.Member{ID: id, ClientID: clientID, Host: strings.TrimPrefix(host, "/"), Partitions: len(held)})
	gr.Members++
	for _, p := range held {
		gr.holders[p] = id
	}
}
