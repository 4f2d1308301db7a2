package settings

import (
	"errors"
	"regexp"
	"strings"
)

// inert holds the keys of Kafka's that have no meaning here. They are checked
// as Kafka checks them, because Connect, Streams and MirrorMaker set and copy them.
var inert = func() (all []Definition[Topic]) {
	var why string
	add := func(key, def, synonym string, v Value[Topic]) {
		all = append(all, Definition[Topic]{Key: key, Default: def, Synonym: synonym, Value: v, Doc: why, Inert: true})
	}

	why = "Batches stay as the producer compressed them."
	add("compression.type", "producer", "compression.type", oneOf[Topic](nil, "producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"))
	add("compression.gzip.level", "-1", "compression.gzip.level", gzipLevel())
	add("compression.lz4.level", "9", "compression.lz4.level", number[Topic](Int, 1, 17, nil))
	add("compression.zstd.level", "3", "compression.zstd.level", number[Topic](Int, -131072, 22, nil))

	why = "One fixed limit bounds every decompressed batch."
	add("max.decompressed.message.bytes", "2147483639", "max.decompressed.message.bytes", number[Topic](Int, 1, 2147483639, nil))

	why = "Every record is synced before it is acknowledged."
	add("flush.messages", never, "log.flush.interval.messages", long[Topic](1, nil))
	add("flush.ms", never, "log.flush.interval.ms", long[Topic](0, nil))

	why = "Partitions have no replicas: the WAL and the bucket keep the copies."
	add("min.insync.replicas", "1", "min.insync.replicas", integer[Topic](1, nil))
	add("unclean.leader.election.enable", "false", "unclean.leader.election.enable", boolean[Topic](nil))
	add("leader.replication.throttled.replicas", "", "", throttledReplicas())
	add("follower.replication.throttled.replicas", "", "", throttledReplicas())

	why = "Brokers have no log files."
	add("file.delete.delay.ms", "60000", "log.segment.delete.delay.ms", long[Topic](0, nil))
	add("index.interval.bytes", "4096", "log.index.interval.bytes", integer[Topic](0, nil))
	add("preallocate", "false", "log.preallocate", boolean[Topic](nil))
	add("segment.index.bytes", "10485760", "log.index.size.max.bytes", integer[Topic](4, nil))
	add("segment.jitter.ms", "0", "log.roll.jitter.ms", long[Topic](0, nil))

	why = "Every topic is in the bucket."
	add("remote.storage.enable", "false", "", boolean[Topic](nil))
	add("remote.log.copy.disable", "false", "", boolean[Topic](nil))
	add("remote.log.delete.on.disable", "false", "", boolean[Topic](nil))
	add("remote.copy.lag.bytes", "-1", "log.remote.copy.lag.bytes", long[Topic](-1, nil))
	add("remote.copy.lag.ms", "0", "log.remote.copy.lag.ms", long[Topic](-1, nil))
	add("local.retention.bytes", "-2", "log.local.retention.bytes", long[Topic](-2, nil))
	add("local.retention.ms", "-2", "log.local.retention.ms", long[Topic](-2, nil))

	why = "There are no share groups."
	add("errors.deadletterqueue.group.enable", "false", "", boolean[Topic](nil))
	return all
}()

func gzipLevel() Value[Topic] {
	level := number[Topic](Int, -1, 9, nil)
	return custom(Int, "-1, or 1 to 9", func(t *Topic, text string) (string, error) {
		if tidy, err := level.set(t, text); err == nil && tidy != "0" {
			return tidy, nil
		}
		return "", errors.New("it must be -1, or from 1 to 9")
	})
}

func throttledReplicas() Value[Topic] {
	pairs := regexp.MustCompile(`^(\*|(\d+:\d+)?(,(\d+:\d+)?)*)$`)
	return custom(List, "`*`, or a list of `partition:broker`", func(_ *Topic, text string) (string, error) {
		if tidy := strings.Join(SplitList(text), ","); pairs.MatchString(tidy) {
			return tidy, nil
		}
		return "", errors.New("it must be *, or a list of partition:broker")
	})
}
