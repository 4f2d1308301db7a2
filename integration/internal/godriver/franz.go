package main

import (
	"cmp"
	"context"
	"iter"
	"log"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct {
	seeds []string
	topic string
	adm   *kadm.Client
}

func (f *franz) produce(lines iter.Seq[string]) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(f.seeds...), kgo.DefaultProduceTopic(f.topic))
	if err != nil {
		return err
	}
	for line := range lines {
		client.Produce(context.Background(), &kgo.Record{Key: []byte(line), Value: []byte(line)}, func(_ *kgo.Record, err error) {
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	return client.Flush(context.Background())
}

func (f *franz) consume(each func([]byte)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(f.seeds...), kgo.ConsumerGroup(f.topic), kgo.ConsumeTopics(f.topic))
	for err == nil {
		fetches := client.PollFetches(context.Background())
		fetches.EachRecord(func(r *kgo.Record) { each(r.Value) })
		err = fetches.Err()
	}
	return err
}

func (f *franz) admin() (admin, error) {
	var err error
	f.adm, err = kadm.NewOptClient(kgo.SeedBrokers(f.seeds...))
	return f, err
}

func (f *franz) create(partitions int32, ms string) error {
	_, err := f.adm.CreateTopic(context.Background(), partitions, -1, map[string]*string{retention: &ms}, f.topic)
	return err
}

func (f *franz) describe() (int, string, error) {
	topics, err := f.adm.ListTopics(context.Background(), f.topic)
	if err != nil {
		return 0, "", err
	}
	resources, err := f.adm.DescribeTopicConfigs(context.Background(), f.topic)
	if err != nil {
		return 0, "", err
	}
	if err := resources[0].Err; err != nil {
		return 0, "", err
	}
	configs := resources[0].Configs
	i := slices.IndexFunc(configs, func(c kadm.Config) bool { return c.Key == retention })
	return len(topics[f.topic].Partitions), configs[i].MaybeValue(), nil
}

func (f *franz) alter(ms string) error {
	altered, err := f.adm.AlterTopicConfigs(context.Background(), []kadm.AlterConfig{{Name: retention, Value: &ms}}, f.topic)
	if err != nil {
		return err
	}
	return altered[0].Err
}

func (f *franz) grow(partitions int32) error {
	grown, err := f.adm.UpdatePartitions(context.Background(), int(partitions), f.topic)
	return cmp.Or(err, grown.Error())
}

func (f *franz) delete() error {
	_, err := f.adm.DeleteTopic(context.Background(), f.topic)
	return err
}
