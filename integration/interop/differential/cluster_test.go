//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersions(s *session) {
	named := func(name string) *kmsg.ApiVersionsRequest {
		r := kmsg.NewPtrApiVersionsRequest()
		r.ClientSoftwareName, r.ClientSoftwareVersion = name, "1.0"
		return r
	}
	s.send("a client", named("differential"))
	if s.since(kmsg.ApiVersions, 3) {
		s.send("a name with spaces", named("not a name"))
	}
	s.versions[kmsg.ApiVersions] = 99
	s.send("a version from the future", named("differential"))
}

func metadataOf(names ...string) *kmsg.MetadataRequest {
	r := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range names {
		r.Topics = append(r.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return r
}

func metadata(s *session) {
	t := s.topic("t", 2)
	s.send("a topic", metadataOf(t.name))
	s.send("a topic twice", metadataOf(t.name, t.name))
	s.send("an empty list", metadataOf())
	s.send("all topics", &kmsg.MetadataRequest{})
	s.send("authorized operations", with(metadataOf(t.name), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	creating := func(name string) *kmsg.MetadataRequest {
		return with(metadataOf(name), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true })
	}
	s.send("an illegal name", creating(s.name("no spaces")))
	s.send("an empty name", creating(""))
	if s.since(kmsg.Metadata, 4) {
		s.send("an unknown topic", metadataOf(s.absent().name))
		s.send("an illegal name, without creation", metadataOf(s.name("no spaces")))
	}
	if s.since(kmsg.Metadata, 12) {
		s.send("a topic id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: t.id}}})
		s.send("an unknown topic id", &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.absent().id}}})
	}
	s.ask(creating(s.name("new"))) // whether this reply has the topic is a matter of time
	s.serving(s.name("new"))
	s.send("a topic made on demand", metadataOf(s.name("new")))
}

func describeCluster(s *session) {
	s.send("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1})
	s.send("authorized operations", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true, IncludeFencedBrokers: true})
	s.send("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
	s.send("an unknown endpoint type", &kmsg.DescribeClusterRequest{EndpointType: 9})

	t := s.topic("t", 2)
	s.ask(s.batch(0, 1).to(t, 0))
	dirs := func(name string, partitions ...int32) *kmsg.DescribeLogDirsRequest {
		return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: name, Partitions: partitions}}}
	}
	s.send("two partitions", dirs(t.name, 0, 1))
	s.send("an unknown partition", dirs(t.name, 7))
	s.send("an unknown topic", dirs(s.absent().name, 0))
}

func leaders(s *session) {
	t := s.topic("t", 1)
	elect := func(label string, kind int8, t topic, partition int32) {
		s.send(label, &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeout,
			Topics: []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: []int32{partition}}}})
	}
	elect("preferred", 0, t, 0)
	elect("unclean", 1, t, 0)
	elect("an unknown partition", 0, t, 1)
	elect("an unknown topic", 0, s.absent(), 0)

	assign := func(label string, t topic, partition int32, replicas []int32) {
		r := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		r.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: t.name,
			Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}}}
		s.send(label, r)
	}
	assign("the present broker", t, 0, []int32{1})
	assign("an unknown broker", t, 0, []int32{7})
	assign("a broker twice", t, 0, []int32{1, 1})
	assign("no brokers", t, 0, []int32{})
	assign("nothing to cancel", t, 0, nil)
	assign("an unknown partition", t, 1, []int32{1})
	assign("an unknown topic", s.absent(), 0, []int32{1})

	s.send("all", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout})
	s.send("known and unknown topics", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout,
		Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: t.name, Partitions: []int32{0}}, {Topic: s.absent().name, Partitions: []int32{0}}}})
}

func topicPages(s *session) {
	a, b := s.topic("a", 3), s.topic("b", 2)
	page := func(label string, limit int32, from *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) {
		r := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: from}
		for _, name := range names {
			r.Topics = append(r.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
		}
		s.send(label, r)
	}
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	page("two topics", 100, nil, b.name, a.name)
	page("a first page", 2, nil, b.name, a.name)
	page("a page that ends with a topic", 3, nil, b.name, a.name)
	page("a later page", 2, &cursor{Topic: a.name, Partition: 2}, b.name, a.name)
	page("a last page", 2, &cursor{Topic: b.name, Partition: 1}, b.name, a.name)
	page("a cursor outside the topics", 2, &cursor{Topic: b.name}, a.name)
	page("a negative cursor", 2, &cursor{Topic: a.name, Partition: -1}, a.name)
	page("an unknown topic", 100, nil, s.absent().name)
	page("an illegal name", 100, nil, s.name("no spaces"))
}

// acls asks brokers that have no authorizer.
func acls(s *session) {
	s.send("a rule", &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: s.name("t"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:reader", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}})
	s.send("all rules", &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
	s.send("all rules", &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
}
