package broker

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/admin"
	"github.com/tarn/tarn/broker/internal/kafkanet"
)

// api is a request that Tarn serves.
type api struct {
	key      kmsg.Key
	min, max int16
	begin    handler
}

// handler begins a request in the connection's order, and returns what finishes it.
type handler func(*run, *call, kmsg.Request) func() kafkanet.Reply

// apis lists all that Tarn serves. ApiVersions and docs/compatibility.md come from it.
func apis() []api {
	return []api{
		// Kafka 4 refuses Produce before version 3 but advertises it, or librdkafka would not compress.
		{kmsg.Produce, 0, 13, staged((*run).produce)},
		{kmsg.Fetch, 4, 18, staged((*run).fetch)},
		{kmsg.ListOffsets, 1, 11, plain((*run).listOffsets)},
		{kmsg.Metadata, 0, 13, plain((*run).metadata)},
		{kmsg.ApiVersions, 0, 4, plain((*run).apiVersions)},
		{kmsg.DeleteRecords, 0, 2, plain((*run).deleteRecords)},
		{kmsg.OffsetForLeaderEpoch, 2, 4, plain((*run).offsetForLeaderEpoch)},

		{kmsg.FindCoordinator, 0, 6, coordinate((*run).findCoordinator)},
		{kmsg.JoinGroup, 0, 9, plain((*run).joinGroup)},
		{kmsg.SyncGroup, 0, 5, coordinate((*run).syncGroup)},
		{kmsg.Heartbeat, 0, 4, coordinate((*run).heartbeat)},
		{kmsg.LeaveGroup, 0, 5, coordinate((*run).leaveGroup)},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, plain((*run).consumerGroupHeartbeat)},
		{kmsg.ConsumerGroupDescribe, 0, 1, coordinate((*run).consumerGroupDescribe)},
		{kmsg.DescribeGroups, 0, 6, coordinate((*run).describeGroups)},
		{kmsg.ListGroups, 0, 5, coordinate((*run).listGroups)},
		{kmsg.DeleteGroups, 0, 3, coordinate((*run).deleteGroups)},
		{kmsg.OffsetCommit, 0, 10, coordinate((*run).offsetCommit)},
		{kmsg.OffsetFetch, 0, 10, coordinate((*run).offsetFetch)},
		{kmsg.OffsetDelete, 0, 0, coordinate((*run).offsetDelete)},

		{kmsg.InitProducerID, 0, 5, coordinate((*run).initProducerID)},
		{kmsg.AddPartitionsToTxn, 0, 5, coordinate((*run).addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, coordinate((*run).addOffsetsToTxn)},
		{kmsg.TxnOffsetCommit, 0, 6, coordinate((*run).txnOffsetCommit)},
		{kmsg.EndTxn, 0, 5, coordinate((*run).endTxn)},
		{kmsg.WriteTxnMarkers, 1, 2, coordinate((*run).writeTxnMarkers)},
		{kmsg.DescribeTransactions, 0, 0, coordinate((*run).describeTransactions)},
		{kmsg.ListTransactions, 0, 2, coordinate((*run).listTransactions)},
		{kmsg.DescribeProducers, 0, 0, coordinate((*run).describeProducers)},

		{kmsg.CreateTopics, 2, 7, administer((*admin.Admin).CreateTopics)},
		{kmsg.DeleteTopics, 1, 6, administer((*admin.Admin).DeleteTopics)},
		{kmsg.CreatePartitions, 0, 3, administer((*admin.Admin).CreatePartitions)},
		{kmsg.DescribeConfigs, 1, 4, administer((*admin.Admin).DescribeConfigs)},
		{kmsg.AlterConfigs, 0, 2, administer((*admin.Admin).AlterConfigs)},
		{kmsg.IncrementalAlterConfigs, 0, 1, administer((*admin.Admin).IncrementalAlterConfigs)},
		{kmsg.ListConfigResources, 0, 1, administer((*admin.Admin).ListConfigResources)},
		{kmsg.DescribeCluster, 0, 2, administer((*admin.Admin).DescribeCluster)},
		{kmsg.DescribeLogDirs, 1, 5, administer((*admin.Admin).DescribeLogDirs)},
		{kmsg.DescribeTopicPartitions, 0, 0, administer((*admin.Admin).DescribeTopicPartitions)},
		{kmsg.ElectLeaders, 0, 2, administer((*admin.Admin).ElectLeaders)},
		{kmsg.AlterPartitionAssignments, 0, 1, administer((*admin.Admin).AlterPartitionAssignments)},
		{kmsg.ListPartitionReassignments, 0, 0, administer((*admin.Admin).ListPartitionReassignments)},
		{kmsg.DescribeACLs, 1, 3, administer((*admin.Admin).DescribeACLs)},
		{kmsg.CreateACLs, 1, 3, administer((*admin.Admin).CreateACLs)},
		{kmsg.DeleteACLs, 1, 3, administer((*admin.Admin).DeleteACLs)},
	}
}

// staged adapts a handler that does its own splitting into a beginning and an end.
func staged[Req kmsg.Request](begin func(*run, *call, Req) func() kafkanet.Reply) handler {
	return func(r *run, c *call, req kmsg.Request) func() kafkanet.Reply { return begin(r, c, req.(Req)) }
}

// plain adapts a handler that runs alone on its connection. It may wait.
func plain[Req kmsg.Request, Resp kmsg.Response](serve func(*run, *call, Req) Resp) handler {
	return staged(func(r *run, c *call, req Req) func() kafkanet.Reply {
		return func() kafkanet.Reply {
			resp := serve(r, c, req)
			resp.SetVersion(req.GetVersion())
			return kafkanet.Reply{Body: resp}
		}
	})
}

func coordinate[Req kmsg.Request, Resp kmsg.Response](serve func(*run, context.Context, Req) Resp) handler {
	return plain(func(r *run, c *call, req Req) Resp { return serve(r, c, req) })
}

func administer[Req kmsg.Request, Resp kmsg.Response](serve func(*admin.Admin, context.Context, Req) Resp) handler {
	return plain(func(r *run, c *call, req Req) Resp { return serve(r.admin, c, req) })
}

var apisByKey = sync.OnceValue(func() map[int16]api {
	byKey := map[int16]api{}
	for _, a := range apis() {
		byKey[a.key.Int16()] = a
	}
	return byKey
})
