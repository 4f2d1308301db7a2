package worker

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/batch"
	"github.com/tarn/tarn/internal/extent"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/anyfile"
	"github.com/tarn/tarn/tabletopic/internal/debezium"
	"github.com/tarn/tarn/tabletopic/internal/deletes"
	"github.com/tarn/tarn/tabletopic/internal/keyindex"
	"github.com/tarn/tarn/tabletopic/internal/snapshot"
)

// sendKeyed flushes records to a partition, and gives them their offsets.
func (c *cluster) sendKeyed(partition int32, records ...batch.Record) {
	b, base := batch.NewBuilder(batch.Options{}), c.log(partition).End
	for i, r := range records {
		r.Offset, r.Timestamp = base+int64(i), recordTime
		b.Add(&r)
	}
	c.flush(partition, extent.Slice{Stable: base + int64(len(records))}, b.Finish())
}

// byKey reads text columns as an engine would, with deletes applied only within their table partition.
func (c *cluster) byKey(names ...string) map[string]string {
	t, deleted := c.table(), map[string]deletes.Set{}
	live, err := snapshot.Live(c.Context(), c.bucket, t.CurrentSnapshot())
	require.NoError(c, err)
	for _, e := range live {
		if deleted[e.Place()] == nil {
			deleted[e.Place()] = deletes.Set{}
		}
		if e.ContentType() == iceberg.EntryContentPosDeletes {
			set, err := deletes.Read(c.Context(), c.bucket, e.DataFile)
			require.NoError(c, err)
			deleted[e.Place()].Merge(set)
		}
	}
	table := map[string]string{}
	for _, e := range live {
		if e.ContentType() != iceberg.EntryContentData {
			continue
		}
		f, err := anyfile.Open(c.Context(), c.bucket, e.DataFile)
		require.NoError(c, err)
		cells := make([][]string, f.Rows())
		for _, name := range append([]string{"_kafka.key"}, names...) {
			field, _ := t.CurrentSchema().FindFieldByName(name)
			column := f.Column(field.ID)
			for row := range cells {
				values, err := column.Row(int64(row))
				require.NoError(c, err)
				cells[row] = append(cells[row], fmt.Sprint(values))
			}
		}
		for row, values := range cells {
			if key := strings.Trim(values[0], "[]"); !deleted[e.Place()].Has(e.FilePath(), uint32(row)) {
				require.NotContains(c, table, key, "a key has two rows")
				table[key] = strings.Join(values[1:], " ")
			}
		}
	}
	return table
}

// source is a database table with an ordinary column and two that an update may leave out.
type source struct {
	*rand.Rand
	events     bool
	partitions int
	rows       map[int]sourceRow
	changes    int
}

type sourceRow struct{ colour, body, tag string }

func (s *source) key(id int) []byte { return fmt.Appendf(nil, `{"id":%d}`, id) }

func (s *source) record(op string, id int, row sourceRow) batch.Record {
	value := fmt.Sprintf(`{"colour":%q,"body":%q,"tags":[%q]}`, row.colour, row.body, row.tag)
	if s.events {
		value = fmt.Sprintf(`{"op":%q,"after":%s,"source":{"lsn":%d}}`, op, value, s.changes)
	}
	return batch.Record{Key: s.key(id), Value: []byte(value)}
}

// change makes one at random, and returns its records.
func (s *source) change(partition int) []batch.Record {
	const unchanged = "__debezium_unavailable_value"
	s.changes++
	pick := func() int { return s.IntN(60)*s.partitions + partition }
	id, to := pick(), pick()
	old, exists := s.rows[id]
	_, taken := s.rows[to]
	row := sourceRow{[]string{"red", "green", "blue"}[s.IntN(3)], fmt.Sprint("body", s.changes), fmt.Sprint("tag", s.changes)}
	gone := []batch.Record{s.record("d", id, sourceRow{}), {Key: s.key(id)}}
	switch kind := s.IntN(6); {
	case !exists:
		s.rows[id] = row
		return []batch.Record{s.record("c", id, row)}
	case kind == 0:
		if delete(s.rows, id); s.events {
			return gone
		}
		return gone[1:]
	case kind == 1 && s.events && !taken:
		delete(s.rows, id)
		s.rows[to] = old
		gone[0].Headers = []batch.Header{{Key: []byte(debezium.NewKeyHeader), Value: s.key(to)}}
		return append(gone, s.record("c", to, sourceRow{old.colour, unchanged, unchanged}))
	case kind == 2 && s.events:
		s.rows[id] = sourceRow{row.colour, old.body, row.tag}
		row.body = unchanged
	case kind == 3 && s.events:
		s.rows[id] = sourceRow{row.colour, row.body, old.tag}
		row.tag = unchanged
	default:
		s.rows[id] = row
	}
	return []batch.Record{s.record("u", id, row)}
}

func (s *source) want() map[string]string {
	want := map[string]string{}
	for id, row := range s.rows {
		want[string(s.key(id))] = fmt.Sprintf("[%s] [%s] [%s]", row.colour, row.body, row.tag)
	}
	return want
}

func TestKeyedTablesFollowAMap(t *testing.T) {
	for seed, tc := range []struct {
		write, partitionBy string
		partitions         int
		// cache is small where the index must scan files.
		cache int64
	}{
		{"upsert", "", 3, limits.MiB},
		{"upsert", "colour", 2, 0},
		{"debezium", "", 1, 2 * limits.KiB},
		{"debezium", "colour, day(_kafka_timestamp)", 2, limits.MiB},
	} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, int32(tc.partitions), map[string]string{
				"tarn.table.mode": "json", "tarn.table.write": tc.write, "tarn.table.partition.by": tc.partitionBy, "tarn.table.history.ms": "0",
			})
			s := &source{Rand: rand.New(rand.NewPCG(uint64(seed), 6)), events: tc.write == "debezium", partitions: tc.partitions, rows: map[int]sourceRow{}}
			start := func() *testWorker {
				w := c.newWorker()
				w.keys = keyindex.NewCache(tc.cache)
				return w
			}
			w := start()
			check := func() {
				w.must(w.commit)
				w.cycle()
				require.Equal(t, s.want(), c.byKey("colour", "body", "tags.element"))
			}
			for range 24 {
				for p := range tc.partitions {
					var records []batch.Record
					for range 1 + s.IntN(40) {
						records = append(records, s.change(p)...)
					}
					c.sendKeyed(int32(p), records...)
				}
				w.must(w.convert)
				switch s.IntN(8) {
				case 0:
					w.die()
					w = start()
				case 1: // the commit is applied, and its reply lost
					w.onNextCommit(func(commit func() error) error {
						require.NoError(t, commit())
						return errUnavailable
					})
					if err := w.try(w.commit); err != nil { // unless the table had all the rounds already
						require.ErrorIs(t, err, errUnavailable)
					}
					w.die()
					w = start()
				case 2: // with room for few keys, the rounds are searched for one by one
					memory := w.Memory
					w.Memory = 1
					w.must(w.commit)
					w.Memory = memory
				case 3:
					check()
					w.sweep()
				case 4, 5: // the merge is committed among rounds that replace its rows
					w.must(w.mergeQuiet)
				}
			}
			check()
			for range 4 { // one merge for each table partition
				w.must(w.mergeQuiet, w.commit)
			}
			w.settle()
			check()
			require.Equal(t, fmt.Sprint(len(s.rows)), c.table().CurrentSnapshot().Summary.Properties["total-records"], "replaced rows are folded away")
			require.Equal(t, "0", c.table().CurrentSnapshot().Summary.Properties["total-delete-files"])
			require.Empty(t, c.rowsOf(c.name+"_dlq"))
		})
	}
}

func TestAKeyChangeThatSpansTwoFlushesKeepsItsUnchangedValues(t *testing.T) {
	c := newCluster(t, 1, map[string]string{"tarn.table.mode": "json", "tarn.table.write": "debezium"})
	s, w := &source{events: true}, c.newWorker()
	leave := s.record("d", 1, sourceRow{})
	leave.Headers = []batch.Header{{Key: []byte(debezium.NewKeyHeader)}}
	c.sendKeyed(0, s.record("c", 1, sourceRow{body: "long"}), leave, batch.Record{Key: s.key(1)})
	w.cycle()
	c.sendKeyed(0, s.record("c", 2, sourceRow{body: "__debezium_unavailable_value"}))
	w.cycle()
	require.Equal(t, map[string]string{`{"id":2}`: "[long]"}, c.byKey("body"))
}

func TestAValueThatAnEngineDeletedIsNotRecalled(t *testing.T) {
	c := newCluster(t, 1, map[string]string{"tarn.table.mode": "json", "tarn.table.write": "debezium"})
	s, w := &source{events: true}, c.newWorker()
	c.sendKeyed(0, s.record("c", 1, sourceRow{body: "erased"}), s.record("c", 2, sourceRow{body: "kept"}))
	w.cycle()
	c.newEngine().deleteRows(func(record string) bool { return strings.HasPrefix(record, "0/0=") })

	unchanged := sourceRow{body: "__debezium_unavailable_value"}
	c.sendKeyed(0, s.record("u", 1, unchanged), s.record("u", 2, unchanged))
	w.cycle()
	require.Equal(t, map[string]string{`{"id":2}`: "[kept]"}, c.byKey("body"))
	require.Len(t, c.rowsOf(c.name+"_dlq"), 1)
}

func TestARawUpsertTableHasDeadLettersForNullKeys(t *testing.T) {
	c := newCluster(t, 1, map[string]string{"tarn.table.write": "upsert"})
	w := c.newWorker()
	c.sendKeyed(0, batch.Record{Value: []byte("lost")}, batch.Record{Key: []byte{}, Value: []byte("1")}, batch.Record{}, batch.Record{Key: []byte("k"), Value: []byte{}})
	w.cycle()
	require.Equal(t, map[string]string{"": "[1]", "k": "[]"}, c.byKey("value"))
	require.Equal(t, []string{"0/0=lost", "0/2="}, c.rowsOf(c.name+"_dlq"))

	c.sendKeyed(0, batch.Record{Key: []byte("k")}, batch.Record{Key: []byte("never there")})
	w.cycle()
	require.Equal(t, map[string]string{"": "[1]"}, c.byKey("value"))
	_, segments := c.served()
	require.Equal(t, 2, segments, "the topic keeps its own copy")
}
