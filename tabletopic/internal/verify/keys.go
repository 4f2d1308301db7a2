package verify

import (
	"context"
	"maps"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/tarn/tarn/internal/api"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/keys"
	"github.com/tarn/tarn/tabletopic/internal/scan"
)

// keyBytes is about what a key takes in a map, with the room that the map grows into.
const keyBytes = 64

// class is the keys whose ids end in the same bits.
type class struct{ mask, bits uint32 }

func (c class) has(key keys.ID) bool { return key[0]&c.mask == c.bits }

// latest is the last record of a key.
type latest struct {
	offset    int64
	partition int32
	// rowIn is one more than the partition of the key's row, if that has been met.
	rowIn int32
}

// sieve finds the offsets whose key comes again, for one class of keys.
type sieve struct {
	*verifier
	windows []window
	class   class
	latest  map[keys.ID]latest
	// waiting are the classes that are left for later.
	waiting []class
}

// noteKeys fills in the windows' superseded and doubtful offsets.
func (v *verifier) noteKeys(ctx context.Context, windows []window) error {
	dead, err := DeadOffsets(ctx, v.Dead.Table, scan.All, len(windows))
	if err != nil {
		return err
	}
	s := &sieve{verifier: v, windows: windows, latest: map[keys.ID]latest{}, waiting: []class{{}}}
	for len(s.waiting) > 0 {
		s.class, s.waiting = s.waiting[0], s.waiting[1:]
		clear(s.latest)
		if err := s.records(ctx, dead, make([]int64, len(windows)), v.Ends, s.see); err != nil {
			return err
		}
		// Rows have their keys too, which matters where the stream has lost its records.
		if err := v.Main.Rows(ctx, scan.All, []string{scan.KeyColumn}, s.seeRow); err != nil {
			return err
		}
		if err := s.records(ctx, dead, v.Ends, v.Ahead, s.seeAhead); err != nil {
			return err
		}
	}
	return nil
}

// DeadOffsets returns, by partition, the offsets in some files of a dead-letter table, which may be nil.
func DeadOffsets(ctx context.Context, t *scan.Table, wanted func(*scan.File) bool, partitions int) ([]roaring64.Bitmap, error) {
	dead := make([]roaring64.Bitmap, partitions)
	if t == nil {
		return dead, nil
	}
	return dead, t.Rows(ctx, wanted, nil, func(r *scan.Row) error {
		if r.Partition >= 0 && int(r.Partition) < partitions {
			dead[r.Partition].Add(uint64(r.Offset))
		}
		return nil
	})
}

// records calls fn with those of the class that change their key.
func (s *sieve) records(ctx context.Context, dead []roaring64.Bitmap, from, to []int64, fn func(keys.ID, datafile.Position)) error {
	progress := api.Progress{Stage: "following keys"}
	for p := range from {
		progress.Total += to[p] - from[p]
	}
	for p := range int32(len(from)) {
		for at := from[p]; at < to[p]; {
			s.Progress(progress)
			chunk, err := s.Read(ctx, p, at, to[p])
			if err != nil {
				return err
			}
			for _, r := range chunk.Records {
				if s.class.has(r.Key) && !r.Refused && !dead[p].Contains(uint64(r.Offset)) {
					fn(r.Key, datafile.Position{Partition: p, Offset: r.Offset})
				}
			}
			progress.Done, at = progress.Done+chunk.End-at, chunk.End
		}
	}
	return nil
}

func (s *sieve) see(key keys.ID, at datafile.Position) {
	last, again := s.latest[key]
	switch {
	case !again || last.partition == at.Partition && last.offset == at.Offset:
	case last.partition != at.Partition:
		// Partitions have no order among them, so either may have won.
		s.doubt(last.partition, last.offset)
		s.doubt(at.Partition, at.Offset)
	default:
		if w, older := &s.windows[at.Partition], min(last.offset, at.Offset); w.holds(older) {
			w.superseded.Add(uint64(older))
		}
		at.Offset = max(last.offset, at.Offset)
	}
	s.latest[key] = latest{offset: at.Offset, partition: at.Partition, rowIn: last.rowIn}
	if int64(len(s.latest)) > max(1, s.Memory/2/keyBytes) {
		s.split()
	}
}

func (s *sieve) seeRow(r *scan.Row) error {
	if r.Partition < 0 || int(r.Partition) >= len(s.windows) || r.Offset >= s.Ends[r.Partition] || r.Values[0].IsNull() {
		return nil
	}
	key := s.Key(r.Values[0].ByteArray())
	if s.class.has(key) {
		s.see(key, r.Position)
	}
	if last, kept := s.latest[key]; kept {
		if w := &s.windows[r.Partition]; last.rowIn != 0 && last.rowIn != r.Partition+1 && w.holds(r.Offset) {
			w.twice.Add(uint64(r.Offset))
		}
		last.rowIn = r.Partition + 1
		s.latest[key] = last
	}
	return nil
}

// seeAhead takes a record that the table may or may not have got yet.
func (s *sieve) seeAhead(key keys.ID, _ datafile.Position) {
	if last, ok := s.latest[key]; ok {
		s.doubt(last.partition, last.offset)
	}
}

func (s *sieve) doubt(partition int32, offset int64) {
	if w := &s.windows[partition]; w.holds(offset) {
		w.doubtful.Add(uint64(offset))
	}
}

// split leaves half of the class for later. What is already marked stays true.
func (s *sieve) split() {
	bit := s.class.mask + 1
	if bit == 0 {
		return
	}
	s.class.mask |= bit
	s.waiting = append(s.waiting, class{s.class.mask, s.class.bits | bit})
	maps.DeleteFunc(s.latest, func(key keys.ID, _ latest) bool { return !s.class.has(key) })
}

func (w *window) holds(offset int64) bool { return w.Base <= offset && offset < w.End }
