package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/metadata"
)

// DescribeLogDirs reports one directory, the bucket, with the partitions that
// this broker owns. A size is that of the flushed records as Kafka batches,
// also where a table's files hold them. A bucket has no capacity to report.
func (a *Admin) DescribeLogDirs(ctx context.Context, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	asked := map[ids.Partition]bool{}
	for _, want := range req.Topics {
		if t := a.Store.Topic(want.Topic); t != nil {
			for _, index := range want.Partitions {
				asked[t.Partition(index)] = true
			}
		}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = a.BucketURL
	for _, p := range a.Store.OwnedBy(a.Writer.ID()) {
		if req.Topics != nil && !asked[p] {
			continue
		}
		log, err := a.Store.Log(ctx, p)
		if errors.Is(err, metadata.ErrNoTopic) || err == nil && log.Topic.Deleted {
			continue
		}
		if err != nil {
			dir.ErrorCode, dir.Topics = kerr.KafkaStorageError.Code, nil
			break
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != log.Topic.Name {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: log.Topic.Name})
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: p.Index, Size: log.Bytes()})
	}
	resp := req.ResponseKind().(*kmsg.DescribeLogDirsResponse)
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}
