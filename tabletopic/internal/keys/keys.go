// Package keys says when two records of an upsert table have the same key.
package keys

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
)

// ID stands for a key: it is the first 96 bits of a SHA-256. Among a billion
// keys, the odds that any two share one are below one in a hundred billion.
type ID [3]uint32

// Compare orders ids as their bytes.
func (id ID) Compare(other ID) int {
	if id[0] != other[0] {
		return cmp.Compare(id[0], other[0])
	}
	return cmp.Or(cmp.Compare(id[1], other[1]), cmp.Compare(id[2], other[2]))
}

// Of returns the id of a record's key, which _kafka.key holds too. An upsert
// goes by the bytes, as Kafka's compaction does.
func Of(write settings.TableWrite, key []byte) ID {
	if write == settings.WriteDebezium {
		key = withoutSchema(key)
	}
	sum := sha256.Sum256(key)
	return ID{binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:]), binary.BigEndian.Uint32(sum[8:])}
}

// withoutSchema leaves a primary key's values. Its schema changes with ALTER
// TABLE and with the converter's settings, while the row stays the same.
func withoutSchema(key []byte) []byte {
	const frameBytes = 5
	if len(key) >= frameBytes && key[0] == 0 {
		return key[frameBytes:]
	}
	var schema, payload []byte
	members := 0
	err := jsondoc.Members(key, func(name, text []byte) error {
		switch members++; string(name) {
		case "schema":
			schema = text
		case "payload":
			payload = text
		}
		return nil
	})
	switch {
	case err != nil:
		return key
	case members == 2 && payload != nil && schema != nil && schema[0] == '{':
		return jsondoc.Compact(nil, payload)
	default:
		return jsondoc.Compact(nil, key)
	}
}

// Change is the last that a round says of a key: where its row is, or that it has none.
type Change struct {
	Key ID
	// File is a place in the round's list of files, or NoFile for a deletion.
	File int32
	Row  uint32
}

// NoFile marks a change that deletes.
const NoFile = -1
