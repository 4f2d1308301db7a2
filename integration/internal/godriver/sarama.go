package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/IBM/sarama"
)

type saramaClient struct {
	seeds []string
	topic string
	adm   sarama.ClusterAdmin
}

func (s *saramaClient) produce(lines iter.Seq[string]) error {
	// A nil config is the default one, made fit for waiting on each record.
	producer, err := sarama.NewSyncProducer(s.seeds, nil)
	if err != nil {
		return err
	}
	for line := range lines {
		if err := s.send(producer, sarama.StringEncoder(line)); err != nil {
			return err
		}
	}
	return producer.Close()
}

// send tries again when sarama has given up looking for a partition's owner.
// By default it does so after 300 ms, and a test must not depend on the machine
// being that quick. Any other refusal is final.
func (s *saramaClient) send(producer sarama.SyncProducer, text sarama.Encoder) (err error) {
	for range 30 {
		_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: s.topic, Key: text, Value: text})
		code, refused := errors.AsType[sarama.KError](err)
		if err == nil || refused && code != sarama.ErrNotLeaderForPartition && code != sarama.ErrLeaderNotAvailable {
			break
		}
		fmt.Println("resent", err)
		time.Sleep(time.Second)
	}
	return err
}

func (s *saramaClient) consume(each func([]byte)) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group, err := sarama.NewConsumerGroup(s.seeds, s.topic, config)
	for err == nil { // Consume returns at each rebalance
		err = group.Consume(context.Background(), []string{s.topic}, saramaHandler(each))
	}
	return err
}

type saramaHandler func([]byte)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (each saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		each(message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}

func (s *saramaClient) admin() (admin, error) {
	var err error
	s.adm, err = sarama.NewClusterAdmin(s.seeds, nil)
	return s, err
}

func (s *saramaClient) create(partitions int32, ms string) error {
	detail := &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: -1, ConfigEntries: map[string]*string{retention: &ms}}
	return s.adm.CreateTopic(s.topic, detail, false)
}

func (s *saramaClient) describe() (int, string, error) {
	topics, err := s.adm.ListTopics()
	if err != nil {
		return 0, "", err
	}
	topic := topics[s.topic]
	if ms := topic.ConfigEntries[retention]; ms != nil {
		return int(topic.NumPartitions), *ms, nil
	}
	return int(topic.NumPartitions), "unset", nil
}

func (s *saramaClient) alter(ms string) error {
	// Unlike its other calls, this one of sarama's gives up on a connection
	// that a restart has closed, so it gets new connections.
	if _, err := s.admin(); err != nil {
		return err
	}
	set := map[string]sarama.IncrementalAlterConfigsEntry{retention: {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &ms}}
	return s.adm.IncrementalAlterConfig(sarama.TopicResource, s.topic, set, false)
}

func (s *saramaClient) grow(partitions int32) error {
	return s.adm.CreatePartitions(s.topic, partitions, nil, false)
}

func (s *saramaClient) delete() error { return s.adm.DeleteTopic(s.topic) }
