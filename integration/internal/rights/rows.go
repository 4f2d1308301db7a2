package rights

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/integration/internal/harness"
)

// Rows returns the table. Every API that Tarn serves has a row at every version.
func Rows() []Row {
	return slices.Concat(loginRows(), logRows(), groupRows(), transactionRows(), topicRows(), clusterRows())
}

type request = kmsg.Request

func loginRows() []Row {
	return []Row{
		{API: kmsg.ApiVersions, Public: true, Request: func(*Stage) request {
			return &kmsg.ApiVersionsRequest{ClientSoftwareName: "rights", ClientSoftwareVersion: "1"}
		}},
		{API: kmsg.SASLHandshake, Public: true, StrangersOnly: true, Answer: kerr.UnsupportedSaslMechanism, Request: func(*Stage) request {
			return &kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}
		}},
		// No ACL lets a user speak for another.
		{API: kmsg.Envelope, Needs: All(Cluster(kmsg.ACLOperationAll)), Answer: kerr.ClusterAuthorizationFailed, TarnOnly: true, Request: func(*Stage) request {
			return &kmsg.EnvelopeRequest{
				RequestData:      kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ListGroupsRequest{}, 1)[4:],
				RequestPrincipal: (&kmsg.DefaultPrincipalData{Type: "User", Name: harness.SuperUser}).AppendTo(nil),
			}
		}},
		{API: kmsg.SASLAuthenticate, Case: "with a wrong password", Public: true, StrangersOnly: true, Answer: kerr.SaslAuthenticationFailed, Request: func(*Stage) request {
			return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + harness.SuperUser + "\x00wrong")}
		}},
	}
}

func logRows() []Row {
	metadata := func(t kmsg.MetadataRequestTopic, create bool) request {
		return &kmsg.MetadataRequest{
			Topics: []kmsg.MetadataRequestTopic{t}, AllowAutoTopicCreation: create,
			IncludeClusterAuthorizedOperations: true, IncludeTopicAuthorizedOperations: true,
		}
	}
	return []Row{
		{API: kmsg.Produce, Since: 3, Needs: All(Topic(Write)), Request: func(s *Stage) request { return s.topic().produce() }},
		{API: kmsg.Produce, Case: "to no topic", Since: 3, Before: 13, Needs: All(Topic(Write)), Answer: kerr.UnknownTopicOrPartition,
			Request: func(s *Stage) request { return s.absent().produce() }},
		{API: kmsg.Produce, Case: "in a transaction", Since: 3, Needs: All(Topic(Write), Transaction(Write)), Request: func(s *Stage) request {
			p, t := s.transaction()
			req := Produce(t.name, t.id, harness.RawBatch(1, func(b *kmsg.RecordBatch) {
				const transactional = 0x10
				b.Attributes, b.ProducerID, b.ProducerEpoch, b.FirstSequence = transactional, p.id, p.epoch, 0
			}))
			req.TransactionID = &p.txn
			return req
		}},
		{API: kmsg.Fetch, Needs: All(Topic(Read)), Request: func(s *Stage) request {
			t := s.topic()
			s.root.Must(t.produce())
			req := Fetch(t.name, t.id)
			req.SessionEpoch = 0
			return req
		}},
		{API: kmsg.ListOffsets, Needs: All(Topic(Describe)), Request: func(s *Stage) request { return s.topic().latest() }},
		{API: kmsg.OffsetForLeaderEpoch, Needs: All(Topic(Describe)), Instead: All(Cluster(ClusterAction)), Request: func(s *Stage) request {
			return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
				{Topic: s.topic().name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1, LeaderEpoch: 1000}}},
			}}
		}},
		{API: kmsg.DeleteRecords, Needs: All(Topic(Delete)), Request: func(s *Stage) request {
			return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: s.topic().name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{}}},
			}}
		}},
		{API: kmsg.DescribeProducers, Needs: All(Topic(Read)), Request: func(s *Stage) request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic().name, Partitions: []int32{0}}}}
		}},

		{API: kmsg.Metadata, Case: "by name", Needs: All(Topic(Describe)), Request: func(s *Stage) request {
			return metadata(kmsg.MetadataRequestTopic{Topic: new(s.topic().name)}, false)
		}},
		{API: kmsg.Metadata, Case: "by id", Since: 12, Needs: All(Topic(Describe)), Request: func(s *Stage) request {
			return metadata(kmsg.MetadataRequestTopic{TopicID: s.topic().id}, false)
		}},
		{API: kmsg.Metadata, Case: "of no topic", Since: 4, Needs: All(Topic(Describe)), Answer: kerr.UnknownTopicOrPartition, Request: func(s *Stage) request {
			return metadata(kmsg.MetadataRequestTopic{Topic: new(s.absent().name)}, false)
		}},
		{API: kmsg.Metadata, Case: "of all", Needs: All(Topic(Describe)), Lists: true, Request: func(s *Stage) request {
			s.topic()
			return &kmsg.MetadataRequest{}
		}},
	}
}

func groupRows() []Row {
	read := All(Group(Read))
	find := func(kind int8) func(*Stage) request {
		return func(s *Stage) request {
			return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: s.Name("key"), CoordinatorKeys: []string{s.Name("key")}}
		}
	}
	return []Row{
		{API: kmsg.FindCoordinator, Case: "of a group", Needs: All(Group(Describe)), Request: find(0)},
		{API: kmsg.FindCoordinator, Case: "of a transaction", Since: 1, Needs: All(Transaction(Describe)), Request: find(1)},
		{API: kmsg.JoinGroup, Needs: read, Answer: kerr.UnknownMemberID, Request: func(s *Stage) request {
			return &kmsg.JoinGroupRequest{
				Group: s.Name("group"), MemberID: s.Name("member"), SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: timeout,
				ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
			}
		}},
		{API: kmsg.SyncGroup, Needs: read, Answer: kerr.UnknownMemberID, Request: func(s *Stage) request {
			return &kmsg.SyncGroupRequest{Group: s.Name("group"), MemberID: s.Name("member"), ProtocolType: new("consumer"), Protocol: new("range")}
		}},
		{API: kmsg.Heartbeat, Needs: read, Answer: kerr.UnknownMemberID, Request: func(s *Stage) request {
			group, _ := s.group() // a coordinator that is still loading says that all is well
			return &kmsg.HeartbeatRequest{Group: group, MemberID: s.Name("member")}
		}},
		{API: kmsg.LeaveGroup, Needs: read, Answer: kerr.UnknownMemberID, Request: func(s *Stage) request {
			return &kmsg.LeaveGroupRequest{Group: s.Name("group"), MemberID: s.Name("member"), Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.Name("member")}}}
		}},
		{API: kmsg.ConsumerGroupHeartbeat, Needs: All(Group(Read), Topic(Describe)), Request: func(s *Stage) request { return s.subscribe(s.topic().name) }},
		{API: kmsg.ConsumerGroupDescribe, Needs: All(Group(Describe), Topic(Describe)), Request: func(s *Stage) request {
			s.assign(s.topic())
			return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.Name("group")}, IncludeAuthorizedOperations: true}
		}},
		{API: kmsg.DescribeGroups, Needs: All(Group(Describe)), Request: func(s *Stage) request {
			group, _ := s.group()
			return &kmsg.DescribeGroupsRequest{Groups: []string{group}, IncludeAuthorizedOperations: true}
		}},
		{API: kmsg.ListGroups, Needs: All(Group(Describe)), Instead: All(Cluster(Describe)), Lists: true, Request: func(s *Stage) request {
			s.group()
			return &kmsg.ListGroupsRequest{}
		}},
		{API: kmsg.DeleteGroups, Needs: All(Group(Delete)), Request: func(s *Stage) request {
			group, _ := s.group()
			return &kmsg.DeleteGroupsRequest{Groups: []string{group}}
		}},
		{API: kmsg.OffsetCommit, Needs: All(Group(Read), Topic(Read)), Request: func(s *Stage) request { return s.commit(s.topic()) }},
		{API: kmsg.OffsetFetch, Needs: All(Group(Describe), Topic(Describe)), Request: func(s *Stage) request {
			group, t := s.group()
			return &kmsg.OffsetFetchRequest{
				Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: t.name, Partitions: []int32{0}}},
				Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{0}}}}},
			}
		}},
		{API: kmsg.OffsetDelete, Needs: All(Group(Delete), Topic(Read)), Request: func(s *Stage) request {
			group, t := s.group()
			return &kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: t.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}}
		}},
	}
}

func transactionRows() []Row {
	write := Transaction(Write)
	add := func(s *Stage) request { return s.producer().add(s.topic()) }
	return []Row{
		{API: kmsg.InitProducerID, Case: "for idempotence", Needs: All(Right{Kind: kmsg.ACLResourceTypeTopic, Op: Write, Anywhere: true}), Instead: All(Cluster(IdempotentWrite)),
			Request: func(*Stage) request { return initProducer(nil) }},
		{API: kmsg.InitProducerID, Case: "for transactions", Needs: All(write), Request: func(s *Stage) request { return initProducer(new(s.Name("txn"))) }},
		{API: kmsg.AddPartitionsToTxn, Case: "by a client", Before: 4, Needs: All(write, Topic(Write)), Request: add},
		{API: kmsg.AddPartitionsToTxn, Case: "by a broker", Since: 4, Needs: All(Cluster(ClusterAction)), Request: add},
		{API: kmsg.AddOffsetsToTxn, Needs: All(write, Group(Read)), Request: func(s *Stage) request { return s.producer().addGroup(s.Name("group")) }},
		{API: kmsg.TxnOffsetCommit, Needs: All(write, Group(Read), Topic(Read)), Request: func(s *Stage) request {
			p, t := s.producer(), s.topic()
			s.root.Must(p.addGroup(s.Name("group")))
			return &kmsg.TxnOffsetCommitRequest{
				TransactionalID: p.txn, Group: s.Name("group"), ProducerID: p.id, ProducerEpoch: p.epoch, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{LeaderEpoch: -1}}}},
			}
		}},
		{API: kmsg.EndTxn, Needs: All(write), Request: func(s *Stage) request {
			p, _ := s.transaction()
			return &kmsg.EndTxnRequest{TransactionalID: p.txn, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: true}
		}},
		{API: kmsg.WriteTxnMarkers, Needs: All(Cluster(ClusterAction)), Instead: All(Cluster(Alter)), Request: func(s *Stage) request {
			p := s.producer()
			return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
				{ProducerID: p.id, ProducerEpoch: p.epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.topic().name, Partitions: []int32{0}}}},
			}}
		}},
		{API: kmsg.DescribeTransactions, Needs: All(Transaction(Describe)), Request: func(s *Stage) request {
			p, _ := s.transaction()
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{p.txn}}
		}},
		{API: kmsg.ListTransactions, Needs: All(Transaction(Describe)), Lists: true, Request: func(s *Stage) request {
			s.producer()
			return &kmsg.ListTransactionsRequest{DurationFilterMillis: -1}
		}},
	}
}
