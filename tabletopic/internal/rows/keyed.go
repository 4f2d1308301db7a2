package rows

import (
	"cmp"
	"slices"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/datafile"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

// keyBytes is about what a conversion spends on each key, up to its list of changes.
const keyBytes = 96

// In place of a row's number:
const (
	noRow   = -1
	inTable = -2
)

var errNoKey = unfitf("the record has no key, and this table holds one row for each key")

// keyed follows the keys of the records in a buffer.
type keyed struct {
	// latest has each key's row in the buffer, or noRow.
	latest map[keys.ID]int32
	// departed is the last event, if that deleted a row.
	departed departure
	recalled recalled
}

// rowOf returns where a key's row is now.
func (k *keyed) rowOf(key keys.ID) int32 {
	if row, ok := k.latest[key]; ok {
		return row
	}
	return inTable
}

func (x *conversion) addKeyed(r *record) error {
	switch {
	case x.options.Write == settings.WriteDebezium:
		return x.addEvent(r)
	case r.Key == nil:
		return errNoKey
	}
	row := int32(noRow)
	if r.Value != nil {
		if err := x.addRow(r); err != nil {
			return err
		}
		row = int32(x.main.last)
	}
	x.keyed.latest[x.decoder.hasher.Of(r.Key)] = row
	return nil
}

// settle takes the rows that later records replaced out of the sink, and says
// where the others will be once each of its groups is a file.
func (k *keyed) settle(s *sink) []keys.Change {
	var puts, changes []keys.Change
	for key, row := range k.latest {
		if row == noRow {
			changes = append(changes, keys.Change{Key: key, File: keys.NoFile})
		} else {
			puts = append(puts, keys.Change{Key: key, Row: uint32(row)})
		}
	}
	slices.SortFunc(puts, func(a, b keys.Change) int { return cmp.Compare(a.Row, b.Row) })

	var groups []*group
	for _, g := range s.groups {
		var kept []datafile.Row
		for _, row := range g.rows {
			at, live := slices.BinarySearchFunc(puts, uint32(row.Index), func(c keys.Change, row uint32) int { return cmp.Compare(c.Row, row) })
			if live {
				changes = append(changes, keys.Change{Key: puts[at].Key, File: int32(len(groups)), Row: uint32(len(kept))})
				kept = append(g.rows[:len(kept)], row)
			}
		}
		if g.rows = kept; len(kept) > 0 {
			groups = append(groups, g)
		}
	}
	s.groups = groups
	return changes
}
