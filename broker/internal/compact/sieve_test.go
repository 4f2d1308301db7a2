package compact

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
)

// script is a log written as batches between spaces. A batch is records between
// commas, after "P:" if producer P writes it in a transaction. A record is
// "k=v", the tombstone "k=", or "=v" with no key. "P:commit" and "P:abort" are markers.
type script struct {
	batches []batch.Batch
	aborts  []extent.Abort
	end     int64
	open    map[int64]int64
}

func (s *script) add(text string) *script {
	if s.open == nil {
		s.open = map[int64]int64{}
	}
	for word := range strings.FieldsSeq(text) {
		var o batch.Options
		if producer, rest, ok := strings.Cut(word, ":"); ok {
			o, word = batch.Options{Transactional: true, ProducerID: int64(producer[0] - '0')}, rest
			if _, open := s.open[o.ProducerID]; !open {
				s.open[o.ProducerID] = s.end
			}
		}
		b := parseBatch(o, word)
		if b.Control() {
			if word == "abort" {
				s.aborts = append(s.aborts, extent.Abort{ProducerID: o.ProducerID, First: s.open[o.ProducerID], Last: s.end})
			}
			delete(s.open, o.ProducerID)
		}
		b.SetBaseOffset(s.end)
		s.batches, s.end = append(s.batches, b), b.LastOffset()+1
	}
	return s
}

func parseBatch(o batch.Options, word string) batch.Batch {
	if word == "commit" || word == "abort" {
		return batch.Marker(o.ProducerID, 0, 0, word == "commit", 1)
	}
	orNull := func(s string) []byte {
		if s == "" {
			return nil
		}
		return []byte(s)
	}
	builder := batch.NewBuilder(o)
	for i, record := range strings.Split(word, ",") {
		key, value, _ := strings.Cut(record, "=")
		builder.Add(&batch.Record{Offset: int64(i), Timestamp: 1, Key: orNull(key), Value: orNull(value)})
	}
	return builder.Finish()
}

// render writes batches as a script does, with each record's offset after "@".
func render(t *testing.T, batches []batch.Batch) string {
	var words []string
	for _, b := range batches {
		require.NoError(t, b.Verify())
		var records []string
		if commit, _, ok := b.Marker(); ok {
			records = append(records, fmt.Sprintf("%s@%d", map[bool]string{true: "commit", false: "abort"}[commit], b.BaseOffset()))
		} else {
			require.NoError(t, b.Each(func(r *batch.Record) error {
				records = append(records, fmt.Sprintf("%s=%s@%d", r.Key, r.Value, r.Offset))
				return nil
			}))
		}
		word := strings.Join(records, ",")
		if b.Transactional() {
			word = fmt.Sprint(b.ProducerID(), ":", word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

const deleteRetention = 100

// sift makes one pass at now with room for some keys, and returns when the next is due.
func (s *script) sift(t *testing.T, now int64, room int64) (due int64) {
	k, end, aborted := newKeys(room*keyCost), s.end, indexAborts(s.aborts)
	for _, b := range s.batches {
		if aborted.cover(b) {
			continue
		}
		stop, err := k.survey(b, 0)
		require.NoError(t, err)
		if stop <= b.LastOffset() {
			end = stop
			break
		}
	}
	sv := newSieve(k, end, now, deleteRetention)
	var kept []batch.Batch
	for _, b := range s.batches {
		out, changed, err := sv.sift(b, aborted.cover(b))
		require.NoError(t, err)
		require.Equal(t, string(out) != string(b), changed)
		if out != nil {
			kept = append(kept, out)
		}
	}
	s.batches = kept
	return sv.due
}

func TestWhatOnePassKeeps(t *testing.T) {
	for name, c := range map[string][2]string{
		"the newest record of each key":      {"a=1,b=1 a=2 c=1,a=3", "b=1@1 c=1@3,a=3@4"},
		"a tombstone, not what it deletes":   {"a=1 b=1 a=", "b=1@1 a=@2"},
		"nothing without a key":              {"=1,a=1 =2", "a=1@1"},
		"committed records and their marker": {"a=1 1:a=2 1:commit", "1:a=2@1 1:commit@2"},
		"what an aborted record overwrote":   {"a=1 1:a=2 2:b=1 1:a= 1:abort 2:commit", "a=1@0 2:b=1@2 1:abort@4 2:commit@5"},
		"a commit between two aborts":        {"1:a=1 1:abort 1:a=2 1:commit 1:a=3 1:abort", "1:abort@1 1:a=2@2 1:commit@3 1:abort@5"},
	} {
		t.Run(name, func(t *testing.T) {
			s := new(script).add(c[0])
			s.sift(t, 1000, 100)
			require.Equal(t, c[1], render(t, s.batches))
		})
	}
}

func TestTombstonesAndSpentMarkersOutliveTheirFirstPassByTheRetention(t *testing.T) {
	s := new(script).add("1:a=1 1:commit 1:b=1 1:commit a=,c=1")
	for _, now := range []int64{1000, 1099} {
		require.EqualValues(t, 1100, s.sift(t, now, 100))
		require.Equal(t, "1:commit@1 1:b=1@2 1:commit@3 a=@4,c=1@5", render(t, s.batches))
	}
	require.Zero(t, s.sift(t, 1100, 100))
	require.Equal(t, "1:b=1@2 1:commit@3 c=1@5", render(t, s.batches))

	s.add("b=2")
	require.EqualValues(t, 5100, s.sift(t, 5000, 100), "the marker's time starts when its last record goes")
	require.Equal(t, "1:commit@3 c=1@5 b=2@6", render(t, s.batches))
}

func TestTombstoneBeyondAFullKeyMapNeverExpires(t *testing.T) {
	s := new(script).add("a=1 b=1,c=1,a=")
	for _, now := range []int64{1000, 9000} {
		require.Zero(t, s.sift(t, now, 2))
		require.Equal(t, "a=1@0 b=1@1,c=1@2,a=@3", render(t, s.batches))
	}
}

func TestEndlessDeleteRetentionDoesNotOverflow(t *testing.T) {
	require.Greater(t, newSieve(newKeys(0), 0, 1000, math.MaxInt64).horizon, int64(1<<60))
}
