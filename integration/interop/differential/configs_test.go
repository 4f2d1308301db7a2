//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	groupResource  = kmsg.ConfigResourceType(32)

	set      = kmsg.IncrementalAlterConfigOpSet
	unset    = kmsg.IncrementalAlterConfigOpDelete
	add      = kmsg.IncrementalAlterConfigOpAppend
	subtract = kmsg.IncrementalAlterConfigOpSubtract
)

func describeConfig(kind kmsg.ConfigResourceType, name string, keys ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}}}
}

func changeConfig(kind kmsg.ConfigResourceType, name string, op kmsg.IncrementalAlterConfigOp, key string, value *string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Op: op, Value: value}},
	}}}
}

func describeConfigs(s *session) {
	t := s.topic("t", 1, "retention.ms", "100000000", "cleanup.policy", "compact,delete")
	s.send("a topic", describeConfig(topicResource, t.name))
	s.send("some keys", describeConfig(topicResource, t.name, "retention.ms", "segment.ms", "no.such.key"))
	s.send("synonyms", with(describeConfig(topicResource, t.name, "retention.ms", "max.message.bytes"),
		func(r *kmsg.DescribeConfigsRequest) { r.IncludeSynonyms = true }))
	s.send("an internal topic", describeConfig(topicResource, "__consumer_offsets", "cleanup.policy"))
	s.send("an unknown topic", describeConfig(topicResource, s.absent().name))
	s.send("an illegal name", describeConfig(topicResource, s.name("no spaces")))
	// The keys that Connect, Debezium, Streams and MirrorMaker read.
	s.send("a broker", describeConfig(brokerResource, "1", "auto.create.topics.enable", "num.partitions",
		"default.replication.factor", "message.max.bytes", "transaction.max.timeout.ms", "log.cleanup.policy"))
	s.send("the brokers' defaults", describeConfig(brokerResource, "", "num.partitions"))
	s.send("another broker", describeConfig(brokerResource, "7"))
	s.send("a broker that is no number", describeConfig(brokerResource, "one"))
	s.send("a group", describeConfig(groupResource, s.name("g"), "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"))
	s.send("a group with no name", describeConfig(groupResource, ""))

	if s.since(kmsg.ListConfigResources, 1) {
		s.send("topics", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(topicResource)}})
		s.send("brokers", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(brokerResource)}})
		s.send("an unknown type", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{99}})
	} else {
		s.send("client metrics", &kmsg.ListConfigResourcesRequest{})
	}
}

func alterConfigs(s *session) {
	t := s.topic("t", 1, "retention.ms", "100000000")
	replace := func(name, key string, value *string) *kmsg.AlterConfigsRequest {
		return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: topicResource, ResourceName: name, Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: key, Value: value}},
		}}}
	}
	s.send("another key", replace(t.name, "max.message.bytes", new("100")))
	s.send("only validation", with(replace(t.name, "segment.ms", new("5000")), func(r *kmsg.AlterConfigsRequest) { r.ValidateOnly = true }))
	s.send("an unknown key", replace(t.name, "no.such.key", new("1")))
	s.send("a bad value", replace(t.name, "retention.ms", new("soon")))
	s.send("a null value", replace(t.name, "retention.ms", nil))
	s.send("an unknown topic", replace(s.absent().name, "retention.ms", new("1")))
	s.send("a key twice", with(replace(t.name, "retention.ms", new("1")), func(r *kmsg.AlterConfigsRequest) {
		r.Resources[0].Configs = append(r.Resources[0].Configs, r.Resources[0].Configs...)
	}))
	s.settle()
	s.send("what was replaced", describeConfig(topicResource, t.name, "retention.ms", "max.message.bytes", "segment.ms"))
	s.send("over a lowered limit", s.batch(0, 1, 2).to(t, 0))
}

func changeConfigs(s *session) {
	t := s.topic("t", 1, "retention.ms", "100000000")
	change := func(label string, op kmsg.IncrementalAlterConfigOp, key string, value *string) {
		s.send(label, changeConfig(topicResource, t.name, op, key, value))
		s.settle()
		s.send("after "+label, describeConfig(topicResource, t.name, key))
	}
	change("a new value", set, "segment.ms", new("5000"))
	change("a deletion", unset, "retention.ms", nil)
	change("a deletion of a default", unset, "retention.bytes", nil)
	change("an addition", add, "cleanup.policy", new("compact"))
	change("an addition of what is there", add, "cleanup.policy", new("compact"))
	change("a subtraction", subtract, "cleanup.policy", new("delete"))
	change("an addition to a number", add, "retention.ms", new("1"))
	change("a bad value", set, "cleanup.policy", new("shred"))
	change("a value out of range", set, "min.cleanable.dirty.ratio", new("1.5"))
	change("a null value", set, "retention.ms", nil)
	change("an unknown key", set, "no.such.key", new("1"))
	change("a deletion of an unknown key", unset, "no.such.key", nil)
	change("a value in spaces", set, "delete.retention.ms", new(" 7000 "))

	type request = kmsg.IncrementalAlterConfigsRequest
	valid := func(name string) *request { return changeConfig(topicResource, name, set, "segment.ms", new("6000")) }
	s.send("only validation", with(valid(t.name), func(r *request) { r.ValidateOnly = true }))
	s.send("a key twice", with(valid(t.name), func(r *request) {
		r.Resources[0].Configs = append(r.Resources[0].Configs, r.Resources[0].Configs...)
	}))
	s.send("a topic twice", with(valid(t.name), func(r *request) { r.Resources = append(r.Resources, r.Resources...) }))
	s.send("an unknown topic", valid(s.absent().name))
	s.send("a broker", with(changeConfig(brokerResource, "1", set, "log.cleaner.threads", new("2")), func(r *request) { r.ValidateOnly = true }))

	group, key := s.name("g"), "consumer.session.timeout.ms"
	s.send("a group", changeConfig(groupResource, group, set, key, new("50000")))
	s.send("a group's value out of range", changeConfig(groupResource, group, set, key, new("5")))
	s.send("a group's unknown key", changeConfig(groupResource, group, set, "no.such.key", new("5")))
	s.settle()
	s.send("what was changed", describeConfig(topicResource, t.name, "segment.ms"))
	s.send("a changed group", describeConfig(groupResource, group, key))
	s.send("groups", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(groupResource)}})
}
