package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
)

const usualPage = 100

func (g *Gateway) readRecords(req *http.Request) (any, error) {
	ctx := req.Context()
	t, err := g.topic(ctx, req.PathValue("topic"))
	if err != nil {
		return nil, err
	}
	limit, badLimit := number(req, "limit", usualPage, 1, limits.APIRecords)
	last, badLast := number(req, "last", 0, 1, limits.APIRecords)
	only, badPartition := number(req, "partition", -1, 0, int(t.Partitions)-1)
	from := strings.TrimSpace(req.FormValue("from"))
	if err := cmp.Or(badLimit, badLast, badPartition); err != nil {
		return nil, err
	}
	r := &reader{Gateway: g, req: req, topic: t, partitions: partitionsOf(t)}
	if only >= 0 {
		r.partitions = r.partitions[only : only+1]
	}

	var records []record
	switch {
	case last > 0 && from != "":
		err = badRequest("give from or last, not both")
	case last > 0:
		records, err = r.newest(ctx, last)
	default:
		if err = r.seek(ctx, from); err == nil {
			records, err = r.read(ctx, limit)
		}
	}
	if err != nil {
		return nil, err
	}
	return g.present(ctx, r, records, isSet(req, "raw")), nil
}

// seek sets the cursor. A partition that from does not name is read from its start.
func (r *reader) seek(ctx context.Context, from string) (err error) {
	var given api.Cursor
	var found map[partition]int64
	offset, notOffset := strconv.ParseUint(from, 10, 63)
	switch at, notTime := time.Parse(time.RFC3339Nano, strings.ToUpper(from)); {
	case from == "" || strings.EqualFold(from, "start"):
	case strings.EqualFold(from, "end"):
		found, err = r.offsets(ctx, r.partitions, latest, readCommitted)
	case notTime == nil:
		found, err = r.offsetsAt(ctx, max(at.UnixMilli(), 0))
	case notOffset == nil:
		given = api.Cursor{}
		for _, p := range r.partitions {
			given[p.index] = int64(offset)
		}
	case given.UnmarshalText([]byte(from)) != nil:
		return badRequest("from is %.60q: expected start, end, an offset, PARTITION:OFFSET,… or a time such as 2030-01-31T09:00:00Z", from)
	}
	if err != nil {
		return err
	}
	for index := range given {
		if index >= r.topic.Partitions {
			if r.refresh(ctx); index >= cmp.Or(r.Store.Topic(r.topic.Name), r.topic).Partitions {
				return noPartition(r.topic, index)
			}
		}
	}
	r.cursor = api.Cursor{}
	for _, p := range r.partitions {
		r.cursor[p.index] = max(given[p.index], found[p], r.start(p))
	}
	return nil
}

func (r *reader) start(p partition) int64 { return r.Store.Start(r.topic.Partition(p.index)) }

// offsetsAt finds the first records at or after a time, or else the ends.
func (r *reader) offsetsAt(ctx context.Context, timestamp int64) (map[partition]int64, error) {
	// The ends come first, so that no record can fall between the two.
	found, err := r.offsets(ctx, r.partitions, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	later, err := r.offsets(ctx, r.partitions, timestamp, readCommitted)
	for p, offset := range later {
		if offset >= 0 {
			found[p] = offset
		}
	}
	return found, err
}

// newest returns the last n records over all partitions, as far as its bounds allow.
func (r *reader) newest(ctx context.Context, n int) (kept []record, _ error) {
	ends, err := r.offsets(ctx, r.partitions, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	r.cursor, r.stop = api.Cursor{}, ends
	for _, p := range r.partitions {
		// Each record may be followed by the marker of its transaction.
		r.cursor[p.index] = max(ends[p]-2*int64(n), r.start(p))
	}
	for !r.atEnd && r.fetched < limits.APISearchBytes {
		more, err := r.read(ctx, limits.APIRecords)
		if err != nil {
			return nil, err
		}
		kept = append(kept, more...)
		interleave(kept)
		first := len(kept)
		for size := 0; first > 0 && len(kept)-first < n && size < limits.APIBodyBytes; first-- {
			size += kept[first-1].size
		}
		kept = slices.Delete(kept, 0, first)
	}
	for p, end := range ends {
		r.cursor[p.index] = end
	}
	return kept, nil
}

// interleave orders records by time, as far as each partition's own order allows.
func interleave(records []record) {
	newest := map[int32]int64{}
	for i := range records {
		r := &records[i]
		r.order = max(r.Timestamp, newest[r.partition])
		newest[r.partition] = r.order
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.order, b.order) })
}

func (g *Gateway) present(ctx context.Context, r *reader, records []record, raw bool) api.Records {
	decode := g.decoder(r.topic, raw)
	reply := api.Records{Records: make([]api.Record, len(records)), Next: r.cursor, AtEnd: r.atEnd}
	for i, rec := range records {
		shown := api.Record{
			Partition: rec.partition, Offset: rec.Offset, Timestamp: rec.Timestamp,
			Key: decode(ctx, rec.Key, true), Value: decode(ctx, rec.Value, false),
		}
		for _, h := range rec.Headers {
			shown.Headers = append(shown.Headers, api.Header{Key: string(h.Key), Value: api.NewPayload(h.Value)})
		}
		reply.Records[i] = shown
	}
	return reply
}

func (g *Gateway) decoder(t *metadata.Topic, raw bool) func(context.Context, []byte, bool) *api.Payload {
	if raw {
		return func(_ context.Context, data []byte, _ bool) *api.Payload { return api.NewPayload(data) }
	}
	return g.Schemas.Decoder(t)
}
