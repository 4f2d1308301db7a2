package gateway

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/metadata"
)

func (g *Gateway) newProducer(req *http.Request) (any, error) {
	ctx := req.Context()
	g.refresh(ctx)
	t, err := g.topic(ctx, req.PathValue("topic"))
	if err != nil {
		return nil, err
	}
	resp, err := askHere[*kmsg.InitProducerIDResponse](ctx, g, kmsg.NewPtrInitProducerIDRequest())
	if err != nil {
		return nil, err
	}
	producer := api.Producer{ID: resp.ProducerID, Partitions: t.Partitions, BatchBytes: t.Settings.MaxMessageBytes, Subject: g.Schemas.Subject(t)}
	return producer, refusal(resp.ErrorCode, nil, aTopic(t.Name))
}

// share is the part of a request that goes to one partition, as one batch.
type share struct {
	builder *batch.Builder
	batch   batch.Batch
	written bool
	base    int64
}

func (g *Gateway) produce(req *http.Request) (any, error) {
	var want api.Produce
	if err := readBody(req, &want); err != nil {
		return nil, err
	}
	if n := len(want.Records); n < 1 || n > limits.APIRecords {
		return nil, badRequest("the request has %d records: expected from 1 to %d", n, limits.APIRecords)
	}
	t, err := g.topic(req.Context(), req.PathValue("topic"))
	if err != nil {
		return nil, err
	}
	values, err := g.values(req.Context(), t, &want)
	if err != nil {
		return nil, err
	}
	shares, positions, err := divide(t, &want, values)
	if err != nil {
		return nil, err
	}
	if err := g.write(req, t, shares); err != nil {
		return nil, err
	}

	if want.Producer != nil && want.Producer.Sent == nil {
		want.Producer.Sent = api.Cursor{}
	}
	for i := range positions {
		p := &positions[i]
		if p.Offset += shares[p.Partition].base; want.Producer != nil {
			want.Producer.Sent[p.Partition]++
		}
	}
	return api.Produced{Records: positions, Producer: want.Producer}, nil
}

// values returns the bytes to write for each record's value.
func (g *Gateway) values(ctx context.Context, t *metadata.Topic, want *api.Produce) (values [][]byte, err error) {
	var encode func([]byte) ([]byte, error)
	mode := t.Settings.Table.Mode
	if *cmp.Or(want.Encode, new(mode == settings.ModeSchema || mode == settings.ModeLatest)) {
		if encode, err = g.Schemas.Encoder(ctx, t); err != nil {
			return nil, err
		}
	}
	size := 0
	for i, r := range want.Records {
		value := r.Value.Bytes()
		if encode != nil && value != nil {
			if value, err = encode(value); err != nil {
				return nil, badRequest("record %d: %v", ordinal(want.Producer, i), err)
			}
		}
		// A schema's defaults can make a value far larger than its JSON.
		if size += len(value); size > 2*limits.APIBodyBytes {
			return nil, api.Errorf(http.StatusRequestEntityTooLarge, "once encoded, the values are past the limit of %d bytes", 2*limits.APIBodyBytes)
		}
		values = append(values, value)
	}
	return values, nil
}

// ordinal numbers a request's record, from 1, among all that its producer has sent.
func ordinal(producer *api.Producer, i int) int64 {
	n := int64(i + 1)
	if producer != nil {
		for sent := range maps.Values(producer.Sent) {
			n += sent
		}
	}
	return n
}

// divide makes the batches, and says where each record is in its own. For a
// producer, the outcome depends on the request alone, so the owners know a repeat.
func divide(t *metadata.Topic, want *api.Produce, values [][]byte) (map[int32]*share, []api.Position, error) {
	count, producer := t.Partitions, want.Producer
	keyless := rand.Int32N(count)
	if producer != nil {
		if count = producer.Partitions; count < 1 || producer.ID < 0 {
			return nil, nil, badRequest("the producer must be sent back as the last reply had it")
		}
		keyless = rand.New(rand.NewPCG(uint64(producer.ID), uint64(ordinal(producer, 0)))).Int32N(count)
	}
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(t.Name)

	shares, positions, now := map[int32]*share{}, make([]api.Position, len(values)), time.Now().UnixMilli()
	for i, r := range want.Records {
		record, index := batch.Record{Timestamp: now, Key: r.Key.Bytes(), Value: values[i]}, keyless
		if r.Partition != nil {
			index = *r.Partition
		} else if record.Key != nil {
			index = int32(byKey.Partition(&kgo.Record{Key: record.Key}, int(count)))
		}
		if index < 0 || index >= t.Partitions {
			return nil, nil, noPartition(t, index)
		}
		if shares[index] == nil {
			var options batch.Options
			if producer != nil {
				options = batch.Options{Idempotent: true, ProducerID: producer.ID, BaseSequence: int32(producer.Sent[index] & math.MaxInt32)}
			}
			shares[index] = &share{builder: batch.NewBuilder(options)}
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, batch.Header{Key: []byte(h.Key), Value: h.Value.Bytes()})
		}
		record.Offset = int64(shares[index].builder.Count())
		shares[index].builder.Add(&record)
		positions[i] = api.Position{Partition: index, Offset: record.Offset}
	}
	for _, s := range shares {
		s.batch, s.builder = s.builder.Finish(), nil
	}
	return shares, positions, nil
}

func noPartition(t *metadata.Topic, index int32) error {
	return badRequest("%s has no partition %d: its last is %d", aTopic(t.Name), index, t.Partitions-1)
}

// write sends each share to its owner, until it is acknowledged or refused.
func (g *Gateway) write(req *http.Request, t *metadata.Topic, shares map[int32]*share) error {
	ctx := req.Context()
	var mu sync.Mutex
	var written, total int32
	err := persist(ctx, func() error {
		var left []partition
		for index, s := range shares {
			if !s.written {
				left = append(left, partition{t.Name, index})
			}
		}
		return g.eachOwner(left, func(node int32, owned []partition) error {
			topic := kmsg.ProduceRequestTopic{TopicID: t.ID}
			for _, p := range owned {
				topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.index, Records: shares[p.index].batch})
			}
			resp, err := ask[*kmsg.ProduceResponse](ctx, g, node, &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: changeMillis, Topics: []kmsg.ProduceRequestTopic{topic}})
			if err != nil {
				return err
			}
			g.throttle(req, resp.ThrottleMillis)
			mu.Lock()
			defer mu.Unlock()
			for _, p := range resp.Topics[0].Partitions {
				if s := shares[p.Partition]; p.ErrorCode == 0 {
					s.written, s.base, written = true, p.BaseOffset, written+s.batch.Count()
				}
				err = worse(err, ownerRefusal(p.ErrorCode, p.ErrorMessage, t.Name))
			}
			return err
		})
	})
	if err == nil || written == 0 {
		return err
	}
	for _, s := range shares {
		total += s.batch.Count()
	}
	return fmt.Errorf("%w (other partitions took %d of the request's %d records)", err, written, total)
}
