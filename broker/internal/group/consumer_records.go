package group

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/ids"
)

// A consumer group is five kinds of record, which kmsg does not know. Values are
// at version 0, in the flexible encoding:
//
//	group epoch   group           epoch; tag 0: hash of the topics
//	target epoch  group           epoch
//	member        group, member   instance, rack, client id, host, topics, regex,
//	                              rebalance timeout, assignor; tag 0: classic terms;
//	                              tag 10000, which Kafka skips: the user
//	target        group, member   partitions
//	assignment    group, member   epoch, previous epoch, state, assigned, revoking
//
// Partitions are a list of topic id and indexes; tag 0 gives each one's epoch.

func groupKey(kind int16, group string) []byte {
	return kbin.AppendString(kbin.AppendInt16(nil, kind), group)
}

func memberKey(kind int16, group, member string) []byte {
	return kbin.AppendString(groupKey(kind, group), member)
}

func newValue() []byte { return kbin.AppendInt16(nil, 0) }

// appendTags ends a structure, with tag 0 unless that is nil.
func appendTags(b, tag0 []byte) []byte {
	if tag0 == nil {
		return append(b, 0)
	}
	return append(kbin.AppendUvarint(append(b, 1, 0), uint32(len(tag0))), tag0...)
}

// userTag is far past the tags that Kafka uses.
const userTag = 10000

func readTags(r *kbin.Reader) (tag0 []byte) { return readAllTags(r)[0] }

func readAllTags(r *kbin.Reader) map[uint32][]byte {
	var tags map[uint32][]byte
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if tags == nil {
			tags = map[uint32][]byte{}
		}
		tag := r.Uvarint()
		tags[tag] = r.Span(int(r.Uvarint()))
	}
	return tags
}

func (g *consumerGroup) recordEpoch(s *step) {
	value := appendTags(kbin.AppendInt32(newValue(), g.epoch), kbin.AppendInt64(nil, g.topicsHash))
	s.Write(coordinator.Record{Key: groupKey(kindGroupEpoch, g.id), Value: value})
}

func (g *consumerGroup) recordTargetEpoch(s *step) {
	value := appendTags(kbin.AppendInt32(newValue(), g.targetEpoch), nil)
	s.Write(coordinator.Record{Key: groupKey(kindTargetEpoch, g.id), Value: value})
}

func (g *consumerGroup) recordMember(s *step, member *consumerMember) {
	g.recordProfile(s, member)
	g.recordTarget(s, member)
	g.recordAssignment(s, member)
}

func (g *consumerGroup) recordProfile(s *step, member *consumerMember) {
	b := kbin.AppendCompactNullableString(newValue(), member.instance)
	b = kbin.AppendCompactNullableString(b, member.rack)
	b = kbin.AppendCompactString(b, member.client.ID)
	b = kbin.AppendCompactString(b, member.client.Host)
	b = kbin.AppendCompactArrayLen(b, len(member.topics))
	for _, topic := range member.topics {
		b = kbin.AppendCompactString(b, topic)
	}
	b = kbin.AppendCompactNullableString(b, &member.regex)
	b = kbin.AppendInt32(b, member.rebalanceTimeout)
	b = kbin.AppendCompactNullableString(b, textOrNull(member.assignor))
	// Kafka reads an absent tag as a classic member with no terms.
	const null, notNull = 0, 1
	terms := []byte{null}
	if member.classic() {
		terms = kbin.AppendInt32([]byte{notNull}, member.sessionTimeout)
		terms = kbin.AppendCompactArrayLen(terms, len(member.protocols))
		for _, p := range member.protocols {
			terms = appendTags(kbin.AppendCompactBytes(kbin.AppendCompactString(terms, p.Name), p.Metadata), nil)
		}
		terms = appendTags(terms, nil)
	}
	var tags kmsg.Tags
	if tags.Set(0, terms); member.client.User != "" {
		tags.Set(userTag, []byte(member.client.User))
	}
	b = tags.AppendEach(kbin.AppendUvarint(b, uint32(tags.Len())))
	s.Write(coordinator.Record{Key: memberKey(kindMember, g.id, member.id), Value: b})
}

func readProfile(r *kbin.Reader) (p profile, err error) {
	p.instance, p.rack = r.CompactNullableString(), r.CompactNullableString()
	p.client = Client{ID: r.CompactString(), Host: r.CompactString()}
	for range r.CompactArrayLen() {
		p.topics = append(p.topics, r.CompactString())
	}
	p.regex, p.rebalanceTimeout, p.assignor = text(r.CompactNullableString()), r.Int32(), text(r.CompactNullableString())
	tags := readAllTags(r)
	p.client.User = string(tags[userTag])
	terms := &kbin.Reader{Src: tags[0]}
	if terms.Int8() > 0 {
		p.sessionTimeout = terms.Int32()
		for range terms.CompactArrayLen() {
			p.protocols = append(p.protocols, protocol{Name: terms.CompactString(), Metadata: terms.CompactBytes()})
			readTags(terms)
		}
	}
	return p, terms.Complete()
}

func (g *consumerGroup) recordTarget(s *step, member *consumerMember) {
	value := appendTags(appendPartitions(newValue(), member.target, false), nil)
	s.Write(coordinator.Record{Key: memberKey(kindTarget, g.id, member.id), Value: value})
}

func (g *consumerGroup) recordAssignment(s *step, member *consumerMember) {
	b := kbin.AppendInt32(kbin.AppendInt32(newValue(), member.epoch), member.previousEpoch)
	b = kbin.AppendInt8(b, int8(member.state))
	b = appendPartitions(appendPartitions(b, member.assigned, true), member.revoking, true)
	s.Write(coordinator.Record{Key: memberKey(kindAssignment, g.id, member.id), Value: appendTags(b, nil)})
}

func appendPartitions(b []byte, a assignment, withEpochs bool) []byte {
	topics := a.byTopic()
	b = kbin.AppendCompactArrayLen(b, len(topics))
	for _, t := range topics {
		b = kbin.AppendCompactArrayLen(kbin.AppendUuid(b, t.id), len(t.indexes))
		epochs := kbin.AppendCompactArrayLen(nil, len(t.indexes))
		for _, index := range t.indexes {
			b = kbin.AppendInt32(b, index)
			epochs = kbin.AppendInt32(epochs, a[ids.Partition{Topic: t.id, Index: index}])
		}
		if !withEpochs {
			epochs = nil
		}
		b = appendTags(b, epochs)
	}
	return b
}

func readPartitions(r *kbin.Reader) assignment {
	a := assignment{}
	for range r.CompactArrayLen() {
		topic := r.Uuid()
		var indexes []int32
		for range r.CompactArrayLen() {
			indexes = append(indexes, r.Int32())
		}
		// Without the tag, every epoch reads as zero.
		epochs := kbin.Reader{Src: readTags(r)}
		epochs.CompactArrayLen()
		for _, index := range indexes {
			a[ids.Partition{Topic: topic, Index: index}] = epochs.Int32()
		}
	}
	return a
}

// readConsumer takes records in any order, since compaction keeps only the last
// of each key. A group's or a member's records are always removed together.
func (m *Machine) readConsumer(kind int16, record coordinator.Record) error {
	key := kbin.Reader{Src: record.Key[2:]}
	groupID, memberID := key.String(), ""
	ofMember := kind != kindGroupEpoch && kind != kindTargetEpoch
	if ofMember {
		memberID = key.String()
	}
	if err := key.Complete(); err != nil {
		return err
	}
	whole := m.ensure(groupID)
	if record.Value == nil {
		whole.forgetConsumer(kind, memberID)
		return nil
	}
	if err := coordinator.CheckVersion("consumer group", record.Value, 0); err != nil {
		return err
	}
	if whole.consumer == nil {
		whole.consumer = newConsumerGroup(m, groupID)
	}
	g, r := whole.consumer, &kbin.Reader{Src: record.Value[2:]}
	if ofMember && g.members[memberID] == nil {
		g.members[memberID] = &consumerMember{id: memberID}
	}
	var err error
	switch member := g.members[memberID]; kind {
	case kindGroupEpoch:
		g.epoch, g.changedAt = r.Int32(), record.Time
		if hash := readTags(r); len(hash) == 8 {
			g.topicsHash = int64(binary.BigEndian.Uint64(hash))
		}
	case kindTargetEpoch:
		g.targetEpoch = r.Int32()
	case kindMember:
		member.profile, err = readProfile(r)
	case kindTarget:
		member.target = readPartitions(r)
	case kindAssignment:
		member.epoch, member.previousEpoch, member.state = r.Int32(), r.Int32(), memberState(r.Int8())
		member.assigned, member.revoking = readPartitions(r), readPartitions(r)
	}
	return errors.Join(err, r.Complete())
}

func (g *group) forgetConsumer(kind int16, memberID string) {
	switch {
	case g.consumer == nil:
	case kind == kindGroupEpoch:
		g.consumer = nil
	case kind != kindTargetEpoch:
		delete(g.consumer.members, memberID)
	}
}
