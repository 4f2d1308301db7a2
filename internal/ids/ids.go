// Package ids names the things that Tarn stores: topics, partitions, writers
// and objects. No id is ever reused, and none is an etcd revision or lease id,
// which a restore would rewind.
package ids

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Topic is Kafka's topic id. A topic made again under the same name has a new one.
type Topic [16]byte

// NewTopic returns a random topic id.
func NewTopic() Topic {
	for {
		// Kafka's tools take ids in base64, where a leading '-' reads as a flag.
		if id := Topic(uuid.New()); id[0]>>2 != 62 {
			return id
		}
	}
}

// ParseTopic is the inverse of Topic.String.
func ParseTopic(s string) (Topic, error) {
	raw, err := hex.DecodeString(s)
	if err != nil || len(raw) != len(Topic{}) {
		return Topic{}, fmt.Errorf("%q is not a topic id", s)
	}
	return Topic(raw), nil
}

func (t Topic) String() string { return hex.EncodeToString(t[:]) }

// MarshalText implements encoding.TextMarshaler.
func (t Topic) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Topic) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTopic(string(text))
	return err
}

// Partition is one partition of a topic.
type Partition struct {
	Topic Topic
	Index int32
}

// Compare orders partitions as segments hold them.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(bytes.Compare(p.Topic[:], q.Topic[:]), cmp.Compare(p.Index, q.Index))
}

func (p Partition) String() string { return p.Topic.String() + "/" + strconv.Itoa(int(p.Index)) }

// ParsePartition is the inverse of Partition.String.
func ParsePartition(s string) (Partition, error) {
	topic, index, _ := strings.Cut(s, "/")
	id, topicErr := ParseTopic(topic)
	n, indexErr := strconv.ParseUint(index, 10, 31)
	if topicErr != nil || indexErr != nil {
		return Partition{}, fmt.Errorf("%q is not a partition id", s)
	}
	return Partition{Topic: id, Index: int32(n)}, nil
}

// Writer is one run of a broker or a table worker. Ids come from one counter,
// so a later run has a higher id. Zero is nobody.
type Writer uint64

func (w Writer) String() string { return fmt.Sprintf("%010d", uint64(w)) }

// ParseWriter is the inverse of Writer.String.
func ParseWriter(s string) (Writer, error) {
	n, err := strconv.ParseUint(s, 10, 64)
	if err != nil || Writer(n).String() != s {
		return 0, fmt.Errorf("%q is not a writer id", s)
	}
	return Writer(n), nil
}

// Object names an object in the bucket by its writer and that writer's sequence.
type Object struct {
	Writer Writer
	Seq    uint64
}

// Compare orders objects by writer, then by age.
func (o Object) Compare(p Object) int {
	return cmp.Or(cmp.Compare(o.Writer, p.Writer), cmp.Compare(o.Seq, p.Seq))
}

func (o Object) String() string { return fmt.Sprintf("%s-%012d", o.Writer, o.Seq) }

// ParseObject is the inverse of Object.String. It accepts no other spelling,
// so that the collector cannot mistake a stranger's object for Tarn's.
func ParseObject(s string) (Object, error) {
	writer, seq, _ := strings.Cut(s, "-")
	w, writerErr := ParseWriter(writer)
	n, seqErr := strconv.ParseUint(seq, 10, 64)
	id := Object{Writer: w, Seq: n}
	if writerErr != nil || seqErr != nil || id.String() != s {
		return Object{}, fmt.Errorf("%q is not an object id", s)
	}
	return id, nil
}

// MarshalText implements encoding.TextMarshaler.
func (o Object) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Object) UnmarshalText(text []byte) (err error) {
	*o, err = ParseObject(string(text))
	return err
}
