package rights

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func topicRows() []Row {
	rows := []Row{
		{API: kmsg.CreateTopics, Needs: All(Topic(Create)), Instead: All(Cluster(Create)), Request: func(s *Stage) request { return createTopic(s.Name("topic")) }},
		{API: kmsg.CreateTopics, Case: "that exist", Needs: All(Topic(Create)), Instead: All(Cluster(Create)), Answer: kerr.TopicAlreadyExists,
			Request: func(s *Stage) request { return createTopic(s.topic().name) }},
		{API: kmsg.DeleteTopics, Case: "by name", Needs: All(Topic(Delete)), Instead: All(Cluster(Delete)), Request: func(s *Stage) request {
			name := s.topic().name
			if s.version < 6 {
				return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, TopicNames: []string{name}}
			}
			return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}}
		}},
		{API: kmsg.DeleteTopics, Case: "by id", Since: 6, Needs: All(Topic(Delete)), Instead: All(Cluster(Delete)), Request: func(s *Stage) request {
			return &kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topic().id}}}
		}},
		{API: kmsg.CreatePartitions, Needs: All(Topic(Alter)), Request: func(s *Stage) request {
			return &kmsg.CreatePartitionsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: s.topic().name, Count: 2}}}
		}},
		{API: kmsg.DescribeTopicPartitions, Case: "by name", Needs: All(Topic(Describe)), Request: func(s *Stage) request {
			return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2000, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: s.topic().name}}}
		}},
		{API: kmsg.DescribeTopicPartitions, Case: "of all", Needs: All(Topic(Describe)), Lists: true, Request: func(s *Stage) request {
			s.topic()
			return &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2000}
		}},
	}
	for _, c := range []struct {
		kind kmsg.ConfigResourceType
		on   func(kmsg.ACLOperation) Right
		name func(*Stage) string
		key  string
	}{
		{kmsg.ConfigResourceTypeTopic, Topic, func(s *Stage) string { return s.topic().name }, "retention.ms"},
		{kmsg.ConfigResourceTypeGroupConfig, Group, func(s *Stage) string { return s.Name("group") }, "consumer.session.timeout.ms"},
		{kmsg.ConfigResourceTypeBroker, Cluster, func(*Stage) string { return "" }, "log.retention.ms"},
	} {
		of := "of a " + strings.ToLower(c.kind.String())
		rows = append(rows,
			Row{API: kmsg.DescribeConfigs, Case: of, Needs: All(c.on(DescribeConfigs)), Request: func(s *Stage) request {
				return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: c.kind, ResourceName: c.name(s), ConfigNames: []string{c.key}}}}
			}},
			Row{API: kmsg.AlterConfigs, Case: of, Needs: All(c.on(AlterConfigs)), Request: func(s *Stage) request {
				// Kafka does not let the settings of all brokers be emptied, but those of the first.
				name := cmp.Or(c.name(s), "1")
				return &kmsg.AlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: c.kind, ResourceName: name}}}
			}},
			Row{API: kmsg.IncrementalAlterConfigs, Case: of, Needs: All(c.on(AlterConfigs)), Request: func(s *Stage) request {
				return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
					{ResourceType: c.kind, ResourceName: c.name(s), Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: c.key, Op: kmsg.IncrementalAlterConfigOpDelete}}},
				}}
			}})
	}
	return rows
}

func clusterRows() []Row {
	describe, alter := All(Cluster(Describe)), All(Cluster(Alter))
	return []Row{
		{API: kmsg.DescribeCluster, Request: func(*Stage) request {
			return &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}
		}},
		{API: kmsg.ListConfigResources, Needs: All(Cluster(DescribeConfigs)), Request: func(s *Stage) request {
			s.topic()
			return &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}}
		}},
		{API: kmsg.DescribeLogDirs, Case: "before its error field", Before: 3, Needs: describe, Lists: true, Request: describeLogDirs},
		{API: kmsg.DescribeLogDirs, Since: 3, Needs: describe, Request: describeLogDirs},
		{API: kmsg.ElectLeaders, Needs: alter, Answer: kerr.ElectionNotNeeded, Request: func(s *Stage) request {
			return &kmsg.ElectLeadersRequest{TimeoutMillis: timeout, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: s.topic().name, Partitions: []int32{0}}}}
		}},
		{API: kmsg.AlterPartitionAssignments, Needs: alter, Answer: kerr.NoReassignmentInProgress, Request: func(s *Stage) request {
			return &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeout, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: s.topic().name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}},
			}}
		}},
		{API: kmsg.ListPartitionReassignments, Needs: describe, Request: func(s *Stage) request {
			return &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: s.topic().name, Partitions: []int32{0}}}}
		}},

		{API: kmsg.DescribeACLs, Needs: describe, Request: func(s *Stage) request { return s.acl() }},
		{API: kmsg.CreateACLs, Needs: alter, Request: func(s *Stage) request {
			return &kmsg.CreateACLsRequest{Creations: []ACL{Topic(Read).Allow("other", s.Name("topic"))}}
		}},
		{API: kmsg.DeleteACLs, Needs: alter, Request: func(s *Stage) request {
			f := s.acl()
			return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
				ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType, Operation: f.Operation, PermissionType: f.PermissionType,
			}}}
		}},
		{API: kmsg.DescribeClientQuotas, Needs: All(Cluster(DescribeConfigs)), Request: func(s *Stage) request {
			return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: new(s.Name("user"))}}}
		}},
		{API: kmsg.AlterClientQuotas, Needs: All(Cluster(AlterConfigs)), Request: func(s *Stage) request {
			return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new(s.Name("user"))}},
				Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1000}},
			}}}
		}},
		{API: kmsg.DescribeUserSCRAMCredentials, Needs: describe, Answer: kerr.ResourceNotFound, Request: func(s *Stage) request {
			return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: s.Name("user")}}}
		}},
		{API: kmsg.AlterUserSCRAMCredentials, Needs: alter, Request: func(s *Stage) request {
			return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{credential(s.Name("user"))}}
		}},
	}
}

func describeLogDirs(s *Stage) request {
	return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: s.topic().name, Partitions: []int32{0}}}}
}
