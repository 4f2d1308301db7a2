package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Records is the reply to GET /topics/TOPIC/records. It holds no record of an
// open or aborted transaction, and keeps each partition's order.
type Records struct {
	Records []Record `json:"records"`
	// Next is the value of from that gives the next page.
	Next Cursor `json:"next"`
	// AtEnd says that there was nothing more to read.
	AtEnd bool `json:"atEnd"`
}

// Record is a record that was read.
type Record struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	// Timestamp is in Unix milliseconds.
	Timestamp int64    `json:"timestamp"`
	Key       *Payload `json:"key"`
	Value     *Payload `json:"value"`
	Headers   []Header `json:"headers,omitempty"`
}

// Header is one of a record's headers.
type Header struct {
	Key   string   `json:"key"`
	Value *Payload `json:"value"`
}

// The formats of a Payload that was not decoded with a schema. One that was
// has avro, protobuf or json.
const (
	FormatText   = "text"
	FormatBinary = "binary"
)

// Payload is a key or a value. In a request, a bare string stands for its Text.
type Payload struct {
	Format string `json:"format,omitempty"`
	// Text is JSON if a schema decoded it. It is a string even then, so that no
	// reader rounds its numbers.
	Text string `json:"text,omitempty"`
	// Base64 holds bytes that are not text.
	Base64   []byte `json:"base64,omitempty"`
	SchemaID int32  `json:"schemaId,omitempty"`
	// Error says why bytes that seem to have a schema were not decoded.
	Error string `json:"error,omitempty"`
}

// NewPayload returns bytes as text if they are that. Nil stays nil.
func NewPayload(data []byte) *Payload {
	switch {
	case data == nil:
		return nil
	case utf8.Valid(data) && !slices.Contains(data, 0):
		return &Payload{Format: FormatText, Text: string(data)}
	}
	return &Payload{Format: FormatBinary, Base64: data}
}

// Bytes is the inverse of NewPayload.
func (p *Payload) Bytes() []byte {
	if p == nil {
		return nil
	}
	return append(append([]byte{}, p.Base64...), p.Text...)
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Payload) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &p.Text) == nil {
		return nil
	}
	type fields Payload
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*fields)(p)); err != nil || p.Text != "" && p.Base64 != nil {
		return fmt.Errorf(`a key or a value must be null, a string, or {"base64": "…"}, not %.60s`, text)
	}
	return nil
}

// Cursor is an offset for each of some partitions. Its text is PARTITION:OFFSET,….
type Cursor map[int32]int64

func (c Cursor) String() string {
	pairs := make([]string, 0, len(c))
	for _, partition := range slices.Sorted(maps.Keys(c)) {
		pairs = append(pairs, fmt.Sprintf("%d:%d", partition, c[partition]))
	}
	return strings.Join(pairs, ",")
}

// MarshalText implements encoding.TextMarshaler.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Cursor) UnmarshalText(text []byte) error {
	*c = Cursor{}
	for pair := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' }) {
		left, right, _ := strings.Cut(pair, ":")
		partition, badPartition := strconv.ParseUint(strings.TrimSpace(left), 10, 31)
		offset, badOffset := strconv.ParseUint(strings.TrimSpace(right), 10, 63)
		if badPartition != nil || badOffset != nil {
			return fmt.Errorf("%.40q is not PARTITION:OFFSET", pair)
		}
		(*c)[int32(partition)] = int64(offset)
	}
	return nil
}

// Produce is the body of POST /topics/TOPIC/records.
type Produce struct {
	Records []NewRecord `json:"records"`
	// Encode takes values for JSON, and writes them with the latest schema of the
	// topic's subject. By default it is true if the topic's table needs that.
	Encode *bool `json:"encode,omitempty"`
	// Producer, if set, makes it safe to send the same request again.
	Producer *Producer `json:"producer,omitempty"`
}

// NewRecord is a record to write.
type NewRecord struct {
	// Partition is by default chosen from the key, as Java's producer does.
	Partition *int32   `json:"partition,omitempty"`
	Key       *Payload `json:"key,omitempty"`
	Value     *Payload `json:"value"`
	Headers   []Header `json:"headers,omitempty"`
}

// Producer is the reply to POST /topics/TOPIC/producers: the state of an
// idempotent producer, which its client keeps. Each success gives the next one.
type Producer struct {
	ID int64 `json:"id"`
	// Partitions stays as it was at first, so that a repeat is divided the same way.
	Partitions int32 `json:"partitions"`
	// Sent counts the records written to each partition.
	Sent Cursor `json:"sent"`
	// BatchBytes is the topic's max.message.bytes, which bounds a request's share for one partition.
	BatchBytes int64 `json:"batchBytes"`
	// Subject holds the schema that values are encoded with.
	Subject string `json:"subject"`
}

// Produced is the reply to POST /topics/TOPIC/records.
type Produced struct {
	// Records are in the order of the request.
	Records  []Position `json:"records"`
	Producer *Producer  `json:"producer,omitempty"`
}

// Position is where a record was written.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}
