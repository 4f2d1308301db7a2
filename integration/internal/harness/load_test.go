package harness

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Every fault test rests on this checker, so it must notice each kind of damage.
func TestCheckerNoticesDamage(t *testing.T) {
	l := &Load{topic: "t", partitions: 2, cfg: LoadConfig{ValueBytes: 8}}
	history := func() (acks []Ack, rows []Row) {
		for number := range 6 {
			r := l.record(number)
			acks = append(acks, Ack{Number: number, Partition: r.Partition, Offset: int64(number / 2)})
			rows = append(rows, Row{Partition: r.Partition, Offset: int64(number / 2), Key: r.Key, Value: r.Value})
		}
		return acks, rows
	}
	require.NoError(t, l.compare(history()))

	for name, damage := range map[string]func([]Row) []Row{
		"lost in the middle":  func(rows []Row) []Row { return slices.Delete(rows, 2, 3) },
		"lost at the end":     func(rows []Row) []Row { return rows[:5] },
		"repeated":            func(rows []Row) []Row { return slices.Insert(rows, 2, rows[2]) },
		"repeated at the end": func(rows []Row) []Row { return append(rows, rows[5]) },
		"reordered":           func(rows []Row) []Row { rows[0], rows[2] = rows[2], rows[0]; return rows },
		"moved":               func(rows []Row) []Row { rows[5].Offset++; return rows },
		"changed":             func(rows []Row) []Row { rows[3].Value[0]++; return rows },
	} {
		acks, rows := history()
		require.Error(t, l.compare(acks, damage(rows)), name)
	}
}
