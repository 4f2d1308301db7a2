// Package debezium reads Debezium's change events: what each one does, and the
// row that it carries, with Kafka Connect's and Debezium's own types mapped to
// Iceberg's. docs/upserts.md has the mapping.
package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/tarn/tarn/tabletopic/internal/codec"
	"github.com/tarn/tarn/tabletopic/internal/codec/jsondoc"
)

// Op is what happened to a row, as events spell it.
type Op byte

// The operations that a table can follow.
const (
	Read   Op = 'r'
	Create Op = 'c'
	Update Op = 'u'
	Delete Op = 'd'
)

// NewKeyHeader marks the delete with which a change of primary key begins. A
// tombstone and a create, with the same source, follow it.
const NewKeyHeader = "__debezium.newkey"

// ErrTruncate reports the event for a TRUNCATE.
var ErrTruncate = errors.New("the source table was emptied by TRUNCATE, which is not applied: its rows stay in this table until they are deleted here")

var errNoEvent = errors.New("the value has no op, so it is not a Debezium change event: if a transform flattens the events, set tarn.table.write=upsert")

// Event is what the formats have in common.
type Event struct {
	Op Op
	// Source is a hash, good in this process, of the place in the database's log.
	Source uint64
}

var sourceSeed = maphash.MakeSeed()

func parseOp(op []byte, hasRow bool) (Op, error) {
	switch string(op) {
	case "d":
		return Delete, nil
	case "r", "c", "u":
		if !hasRow {
			return 0, fmt.Errorf("the event has op %q, but no row in its field after", op)
		}
		return Op(op[0]), nil
	case "t":
		return 0, ErrTruncate
	case "":
		return 0, errNoEvent
	default:
		return 0, fmt.Errorf("the event has op %.20q, which changes no row", op)
	}
}

// JSONEvent is an event in JSON. Its texts point into the value.
type JSONEvent struct {
	Event
	// Schema is nil unless the event came with one. After is an object, unless the event deletes.
	Schema, After []byte
}

// JSONOpener takes events in JSON apart. The zero value is ready.
type JSONOpener struct {
	// opening is the last value up to its payload. The next one nearly always
	// begins the same, and is mostly that.
	opening, schema []byte
}

type members struct{ schema, payload, op, after, source []byte }

func membersOf(data []byte) (m members, err error) {
	err = jsondoc.Members(data, func(name, text []byte) error {
		switch string(name) {
		case "schema":
			m.schema = text
		case "payload":
			m.payload = text
		case "op":
			m.op = text
		case "after":
			m.after = text
		case "source":
			m.source = text
		}
		return nil
	})
	return m, err
}

// Open reads a value with or without the JSON converter's envelope of schema and payload.
func (o *JSONOpener) Open(a *codec.Arena, data []byte) (JSONEvent, error) {
	if rest, same := bytes.CutPrefix(data, o.opening); same && o.opening != nil && bytes.HasSuffix(rest, []byte("}")) {
		if m, err := membersOf(rest[:len(rest)-1]); err == nil {
			return m.event(a, o.schema)
		}
	}
	m, err := membersOf(data)
	switch {
	case err != nil:
		return JSONEvent{}, err
	case m.op != nil || m.payload == nil:
		return m.event(a, nil)
	case isNull(m.payload): // how old converters wrote a tombstone
		return JSONEvent{Event: Event{Op: Delete}}, nil
	}
	schema := m.schema
	if isNull(schema) {
		schema = nil
	} else if schema != nil {
		o.opening, o.schema = fmt.Appendf(nil, `{"schema":%s,"payload":`, schema), bytes.Clone(schema)
	}
	if m, err = membersOf(m.payload); err != nil {
		return JSONEvent{}, errNoEvent
	}
	return m.event(a, schema)
}

func (m *members) event(a *codec.Arena, schema []byte) (JSONEvent, error) {
	text, _ := jsondoc.Unquote(a, m.op)
	op, err := parseOp(text, bytes.HasPrefix(m.after, []byte("{")))
	return JSONEvent{Event: Event{Op: op, Source: maphash.Bytes(sourceSeed, m.source)}, Schema: schema, After: m.after}, err
}

func isNull(text []byte) bool { return string(text) == "null" }
