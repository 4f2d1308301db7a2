// Package keys says when two records of an upsert table have the same key.
package keys

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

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
func Of(write settings.TableWrite, key []byte) ID { return (&Hasher{Write: write}).Of(key) }

// Hasher is Of for many keys, which it takes less time over.
type Hasher struct {
	Write settings.TableWrite
	// opening is the last key that had a schema in JSON, up to its payload.
	opening, scratch []byte
}

// Of returns a key's id.
func (h *Hasher) Of(key []byte) ID {
	if h.Write == settings.WriteDebezium {
		key = h.withoutSchema(key)
	}
	sum := sha256.Sum256(key)
	return ID{binary.BigEndian.Uint32(sum[:]), binary.BigEndian.Uint32(sum[4:]), binary.BigEndian.Uint32(sum[8:])}
}

// withoutSchema leaves a primary key's values. Its schema changes with ALTER
// TABLE and with the converter's settings, while the row stays the same.
func (h *Hasher) withoutSchema(key []byte) []byte {
	const frameBytes = 5
	if len(key) >= frameBytes && key[0] == 0 {
		return key[frameBytes:]
	}
	if rest, same := bytes.CutPrefix(key, h.opening); same && h.opening != nil && bytes.HasSuffix(rest, []byte("}")) {
		if payload := rest[:len(rest)-1]; bytes.HasPrefix(payload, []byte("{")) && h.compact(payload) {
			return h.scratch
		}
	}
	if !h.compact(key) {
		return key
	}
	var schema, payload []byte
	members := 0
	_ = jsondoc.Members(h.scratch, func(name, text []byte) error { // other JSON has no members
		switch members++; string(name) {
		case "schema":
			schema = text
		case "payload":
			payload = text
		}
		return nil
	})
	if members != 2 || payload == nil || !bytes.HasPrefix(schema, []byte("{")) {
		return h.scratch
	}
	h.opening = fmt.Appendf(h.opening[:0], `{"schema":%s,"payload":`, schema)
	return payload
}

func (h *Hasher) compact(text []byte) (valid bool) {
	h.scratch, valid = jsondoc.Compact(h.scratch[:0], text)
	return valid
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
