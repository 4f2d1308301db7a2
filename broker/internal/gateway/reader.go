package gateway

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

const (
	readCommitted = 1
	// leastFetch is what is asked of each partition, however many there are.
	leastFetch = 16 * limits.KiB
	// headerBytes is what a header costs beside its text.
	headerBytes = 48
)

// reader is a read_committed consumer that lives for one request.
type reader struct {
	*Gateway
	req        *http.Request
	topic      *metadata.Topic
	partitions []partition
	cursor     api.Cursor
	// stop, if set, holds the offsets at which the partitions count as ended.
	stop map[partition]int64
	// atEnd says that the last read left nothing behind.
	atEnd   bool
	fetched int
}

type record struct {
	batch.Record
	partition int32
	size      int
	order     int64
}

// sheet is a page of records being filled.
type sheet struct {
	records     []record
	limit, size int
}

func (s *sheet) full() bool { return len(s.records) >= s.limit || s.size >= limits.APIPageBytes }

var errEnough = errors.New("the page is full")

// read returns the next records, up to limit, and moves the cursor past them.
func (r *reader) read(ctx context.Context, limit int) ([]record, error) {
	open := slices.DeleteFunc(slices.Clone(r.partitions), func(p partition) bool { return r.stop != nil && r.cursor[p.index] >= r.stop[p] })
	// Those that come first get the room, so no partition may always be last.
	rand.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
	var answers []kmsg.FetchResponseTopicPartition
	err := persist(ctx, func() (err error) {
		answers, err = r.fetch(ctx, open)
		return err
	})
	if err != nil {
		return nil, err
	}
	page := sheet{limit: limit}
	r.atEnd = true
	for i := range answers {
		answer := &answers[i]
		end, bounded := r.stop[partition{r.topic.Name, answer.Partition}]
		if !bounded {
			end = answer.LastStableOffset
		}
		if err := r.take(&page, answer, end); err != nil && !errors.Is(err, errEnough) {
			return nil, err
		}
		r.fetched += len(answer.RecordBatches)
		r.atEnd = r.atEnd && r.cursor[answer.Partition] >= end
	}
	interleave(page.records)
	return page.records, nil
}

// fetch asks every owner once. It never waits for records: that would tie up a connection between brokers.
func (r *reader) fetch(ctx context.Context, open []partition) (answers []kmsg.FetchResponseTopicPartition, _ error) {
	var mu sync.Mutex
	var outside []partition
	err := r.eachOwner(open, func(node int32, owned []partition) error {
		each := max(limits.APIPageBytes/len(open), leastFetch)
		req := kmsg.NewPtrFetchRequest()
		req.IsolationLevel, req.MaxBytes = readCommitted, int32(max(limits.APIPageBytes*len(owned)/len(open), each))
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: r.topic.ID}}
		for _, p := range owned {
			wanted := kmsg.NewFetchRequestTopicPartition()
			wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, r.cursor[p.index], int32(each)
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, wanted)
		}
		resp, err := ask[*kmsg.FetchResponse](ctx, r.Gateway, node, req)
		if err != nil {
			return err
		}
		r.throttle(r.req, resp.ThrottleMillis)
		mu.Lock()
		defer mu.Unlock()
		if err = refusal(resp.ErrorCode, nil, aTopic(r.topic.Name)); len(resp.Topics) == 0 {
			return worse(err, errors.New("the fetch is throttled"))
		}
		for _, p := range resp.Topics[0].Partitions {
			if p.ErrorCode == kerr.OffsetOutOfRange.Code {
				outside = append(outside, partition{r.topic.Name, p.Partition})
			} else {
				answers, err = append(answers, p), worse(err, ownerRefusal(p.ErrorCode, nil, r.topic.Name))
			}
		}
		return err
	})
	if err == nil && len(outside) > 0 {
		if err = r.clamp(ctx, outside); err == nil {
			err = errors.New("the offsets keep leaving the log")
		}
	}
	return answers, err
}

// clamp moves a cursor that is outside a partition's log to the nearer end.
func (r *reader) clamp(ctx context.Context, outside []partition) error {
	starts, err := r.offsets(ctx, outside, earliest, readCommitted)
	if err != nil {
		return err
	}
	ends, err := r.offsets(ctx, outside, latest, readCommitted)
	for p, end := range ends {
		r.cursor[p.index] = max(min(r.cursor[p.index], end), starts[p])
	}
	return err
}

// take copies a partition's committed records before end to the page.
func (r *reader) take(page *sheet, answer *kmsg.FetchResponseTopicPartition, end int64) error {
	index, aborts, aborting := answer.Partition, answer.AbortedTransactions, map[int64]bool{}
	for rest := answer.RecordBatches; len(rest) > 0; {
		var b batch.Batch
		var err error
		if b, rest, err = batch.Next(rest); err != nil {
			return err
		}
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= b.LastOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch commit, _, marker := b.Marker(); {
		case marker && !commit:
			delete(aborting, b.ProducerID())
		case b.Control() || b.Transactional() && aborting[b.ProducerID()]:
		case page.full():
			return errEnough
		default:
			err = b.Each(func(rec *batch.Record) error {
				if rec.Offset < r.cursor[index] || rec.Offset >= end {
					return nil
				} else if page.full() {
					return errEnough
				}
				page.add(index, rec)
				r.cursor[index] = rec.Offset + 1
				return nil
			})
		}
		if err != nil {
			return err
		}
		r.cursor[index] = max(r.cursor[index], min(b.LastOffset()+1, end))
	}
	return nil
}

func (s *sheet) add(partition int32, from *batch.Record) {
	r := record{Record: *from, partition: partition, size: len(from.Key) + len(from.Value)}
	r.Key, r.Value, r.Headers = bytes.Clone(from.Key), bytes.Clone(from.Value), nil
	for _, h := range from.Headers {
		r.Headers = append(r.Headers, batch.Header{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)})
		r.size += headerBytes + len(h.Key) + len(h.Value)
	}
	s.records, s.size = append(s.records, r), s.size+r.size
}
