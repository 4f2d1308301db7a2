package owner

import (
	"context"
	"errors"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/metadata"
)

// Position is a record's place in the log.
type Position struct {
	Offset, Timestamp int64
	Epoch             int32
}

// Nowhere is what a search finds when no record fits.
var Nowhere = Position{Offset: -1, Timestamp: -1, Epoch: -1}

// FindTime returns the first record before limit whose timestamp is at least the given one.
func (p *Partition) FindTime(ctx context.Context, timestamp, limit int64) (Position, error) {
	found := Nowhere
	err := p.search(ctx, limit, &timestamp, func(at Position) error {
		found = at
		return errStop
	})
	return found, err
}

// FindLatestTime returns the first record before limit with the largest timestamp.
func (p *Partition) FindLatestTime(ctx context.Context, limit int64) (Position, error) {
	log, err := p.log(ctx)
	if err != nil {
		return Nowhere, err
	}
	var bound int64
	for _, err := range log.Search(ctx, func(e *extent.Extent) bool { bound = max(bound, e.MaxTimestamp); return false }) {
		if err != nil {
			return Nowhere, err
		}
	}
	// The extents' bound is nearly always a record's. If that record is gone, only a scan can tell.
	found := Nowhere
	for _, least := range []int64{bound, 0} {
		err := p.search(ctx, limit, &least, func(at Position) error {
			found, least = at, at.Timestamp+1
			return nil
		})
		if err != nil || found != Nowhere {
			return found, err
		}
	}
	return found, nil
}

// search calls fn with each record whose timestamp is at least *least, which fn may raise.
func (p *Partition) search(ctx context.Context, limit int64, least *int64, fn func(Position) error) error {
	log, err := p.log(ctx)
	if err != nil {
		return err
	}
	scan := func(from, to int64) error {
		return p.Scan(ctx, from, min(to, limit), func(b batch.Batch) error {
			if b.MaxTimestamp() < *least {
				return nil
			}
			return b.Each(func(r *batch.Record) error {
				if r.Timestamp < *least || r.Offset < from || r.Offset >= limit {
					return nil
				}
				return fn(Position{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: b.LeaderEpoch()})
			})
		})
	}
	err = func() error {
		for e, err := range log.Search(ctx, func(e *extent.Extent) bool { return e.MaxTimestamp >= *least && e.Overlaps(log.Start, limit) }) {
			from := e.Base
			if err == nil && e.Kind == extent.Segment {
				from, err = p.owner.Objects.Seek(ctx, e, *least)
			}
			if err == nil {
				err = scan(max(from, e.Base, log.Start), e.End)
			}
			if err != nil {
				return err
			}
		}
		return scan(log.End, limit)
	}()
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// epochs returns the epochs in which something was written, and then this one.
func (p *Partition) epochs(log *metadata.Log) []metadata.EpochStart {
	all := log.Epochs[:len(log.Epochs):len(log.Epochs)]
	if len(all) == 0 || all[len(all)-1].Epoch < p.epoch {
		all = append(all, metadata.EpochStart{Epoch: p.epoch, Offset: p.gainedAt})
	}
	return all
}

func (p *Partition) epochAt(log *metadata.Log, offset int64) int32 {
	all := p.epochs(log)
	for len(all) > 1 && all[1].Offset <= offset {
		all = all[1:]
	}
	return all[0].Epoch
}

// EpochAt returns the leader epoch in which an offset was, or will be, written.
func (p *Partition) EpochAt(ctx context.Context, offset int64) (int32, error) {
	if offset >= p.gainedAt {
		return p.epoch, nil
	}
	log, err := p.log(ctx)
	if err != nil {
		return -1, err
	}
	return p.epochAt(log, offset), nil
}

// EpochEnd returns the last epoch with writes that is no later than the given
// one, and where it ends; or -1 and -1 for an epoch that is not there yet.
// Nothing visible is ever truncated, so no consumer is past that offset.
func (p *Partition) EpochEnd(ctx context.Context, epoch int32) (int32, int64, error) {
	switch {
	case epoch < 0 || epoch > p.epoch:
		return -1, -1, nil
	case epoch == p.epoch:
		return epoch, p.Bounds().End, nil
	}
	log, err := p.log(ctx)
	if err != nil {
		return -1, -1, err
	}
	found := epoch
	for _, e := range p.epochs(log) {
		if e.Epoch > epoch {
			return found, max(e.Offset, log.Start), nil
		}
		found = e.Epoch
	}
	return -1, -1, nil
}
