package group

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// List returns the groups that pass a ListGroups request's filters.
func (m *Machine) List(req *kmsg.ListGroupsRequest) (listed []kmsg.ListGroupsResponseGroup) {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(strings.TrimSpace(f), value) })
	}
	for _, g := range sorted(m.groups) {
		entry := kmsg.ListGroupsResponseGroup{Group: g.id, GroupType: "classic", ProtocolType: g.classic.protocolType, GroupState: g.classic.state}
		if g.consumer != nil {
			entry.GroupType, entry.ProtocolType, entry.GroupState = "consumer", consumerProtocol, g.consumer.state()
		}
		if passes(req.StatesFilter, entry.GroupState) && passes(req.TypesFilter, entry.GroupType) {
			listed = append(listed, entry)
		}
	}
	return listed
}

// Describe describes a classic group. Any other is Dead, and an error.
func (m *Machine) Describe(id string) (kmsg.DescribeGroupsResponseGroup, error) {
	answer := kmsg.NewDescribeGroupsResponseGroup()
	answer.Group, answer.State = id, stateDead
	if m.groups[id] == nil {
		return answer, failf(kerr.GroupIDNotFound, "Group %s not found.", id)
	}
	if m.groups[id].consumer != nil {
		return answer, failf(kerr.GroupIDNotFound, "Group %s is not a classic group.", id)
	}
	g := m.groups[id].classic
	answer.State, answer.ProtocolType = g.state, g.protocolType
	for _, member := range g.byArrival() {
		entry := kmsg.DescribeGroupsResponseGroupMember{MemberID: member.id, InstanceID: member.instance, ClientID: member.client.ID, ClientHost: member.client.Host}
		entry.MemberAssignment = member.assignment
		if g.state == stateStable {
			answer.Protocol, entry.ProtocolMetadata = g.protocol, metadataOf(member.protocols, g.protocol)
		}
		answer.Members = append(answer.Members, entry)
	}
	return answer, nil
}

// DescribeConsumer describes a consumer group.
func (m *Machine) DescribeConsumer(id string) (kmsg.ConsumerGroupDescribeResponseGroup, error) {
	answer := kmsg.NewConsumerGroupDescribeResponseGroup()
	g, err := m.consumerGroup(id)
	if err != nil {
		return answer, err
	}
	answer.Group, answer.State, answer.AssignorName = id, g.state(), g.assignorName()
	answer.Epoch, answer.AssignmentEpoch = g.epoch, g.targetEpoch
	for _, member := range sorted(g.members) {
		held := assignment{}
		maps.Copy(held, member.assigned)
		maps.Copy(held, member.revoking)
		entry := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: member.id, InstanceID: member.instance, RackID: member.rack, MemberEpoch: member.epoch,
			ClientID: member.client.ID, ClientHost: member.client.Host,
			SubscribedTopics: member.topics, SubscribedTopicRegex: new(member.regex),
			Assignment: m.describeAssignment(held), TargetAssignment: m.describeAssignment(member.target),
		}
		if !member.classic() {
			entry.MemberType = 1
		}
		answer.Members = append(answer.Members, entry)
	}
	return answer, nil
}

func (m *Machine) describeAssignment(a assignment) (described kmsg.Assignment) {
	for _, t := range a.byTopic() {
		if topic, ok := m.cfg.Cluster.TopicByID(t.id); ok {
			described.TopicPartitions = append(described.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.id, Topic: topic.Name, Partitions: t.indexes})
		}
	}
	return described
}
