//go:build interop

package differential

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A node is a masked message, or a part of one: a value, or named parts. The
// parts of a list are named "[key]", so that their order does not count.
type node struct {
	value string
	parts map[string]*node
}

func (n *node) String() string {
	if n == nil {
		return "absent"
	}
	if n.parts == nil {
		return n.value
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.parts)) {
		parts = append(parts, name+"="+n.parts[name].String())
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// A mask replaces what two correct brokers would choose differently. Ids get
// names in the order of their appearance, so equal ids stay equal and different
// ones different.
type mask struct {
	space  string
	began  time.Time
	port   string
	names  map[any]string
	counts map[string]int
}

func newMask(sc script, addr string) *mask {
	_, port, _ := net.SplitHostPort(addr)
	return &mask{space: sc.space, began: sc.began, port: port, names: map[any]string{}, counts: map[string]int{}}
}

// call gives an id a name of the scenario's choice.
func (m *mask) call(id any, name string) { m.names[id] = name }

// learnTopic calls a new topic id by the name that comes with it.
func (m *mask) learnTopic(v reflect.Value) {
	name, id := reflect.Indirect(v.FieldByName("Topic")), v.FieldByName("TopicID")
	if name.IsValid() && id.IsValid() && m.names[id.Interface()] == "" {
		m.call(id.Interface(), strings.TrimPrefix(name.String(), m.space))
	}
}

func (m *mask) alias(kind string, id any) string {
	if m.names[id] == "" {
		m.counts[kind]++
		m.names[id] = fmt.Sprint(kind, m.counts[kind])
	}
	return m.names[id]
}

// ignored are the fields that hold prose, or are no part of a message.
var ignored = []string{"Version", "UnknownTags", "ErrorMessage", "Documentation"}

// keys are the fields that tell the elements of a list apart, best first.
var keys = []string{"Topic", "TopicID", "Partition", "Group", "TransactionalID", "MemberID", "ResourceName", "Name",
	"Key", "ApiKey", "FirstOffset", "ProducerID", "RelativeOffset"}

var sessionName = regexp.MustCompile(`^(s\d{4}-|` + barrierTopic + `$)`)

// foreign reports whether an element of a list belongs to another session.
func (m *mask) foreign(element reflect.Value) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		name := reflect.Indirect(element.FieldByName(key))
		return name.Kind() == reflect.String && sessionName.MatchString(name.String()) && !strings.HasPrefix(name.String(), m.space)
	})
}

func (m *mask) message(message any) *node { return m.node("", reflect.ValueOf(message)) }

func (m *mask) node(field string, v reflect.Value) *node {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return &node{value: "null"}
		}
		return m.node(field, v.Elem())
	case reflect.Struct:
		n := &node{parts: map[string]*node{}}
		if p, ok := v.Interface().(kmsg.FetchResponseTopicPartition); ok {
			v = reflect.ValueOf(withoutLaterAborts(p))
		}
		m.learnTopic(v)
		code := v.FieldByName("ErrorCode")
		failed := code.IsValid() && code.Int() != 0
		for i := range v.NumField() {
			switch name := v.Type().Field(i).Name; {
			case name == "ProducerID" && failed:
				n.parts[name] = &node{value: fmt.Sprint(v.Field(i))} // a filler, though 0 is also an id
			case !slices.Contains(ignored, name):
				n.parts[name] = m.node(name, v.Field(i))
			}
		}
		return n
	case reflect.Slice:
		return m.list(field, v)
	}
	return &node{value: m.scalar(field, v.Interface())}
}

func (m *mask) list(field string, v reflect.Value) *node {
	if bytes, ok := v.Interface().([]byte); ok {
		switch {
		case bytes == nil:
			return &node{value: "null"}
		case field == "RecordBatches" || field == "Records":
			return &node{value: m.batches(bytes)}
		}
		return &node{value: fmt.Sprintf("%q", strings.ReplaceAll(string(bytes), m.space, ""))}
	}
	if v.Type().Elem().Kind() != reflect.Struct {
		var values []string
		for i := range v.Len() {
			values = append(values, m.node(field, v.Index(i)).value)
		}
		slices.Sort(values)
		return &node{value: fmt.Sprint(values)}
	}
	n := &node{parts: map[string]*node{}}
	for i := range v.Len() {
		if m.foreign(v.Index(i)) {
			continue
		}
		element := m.node(field, v.Index(i))
		key := "[" + keyOf(element) + "]"
		for n.parts[key] != nil {
			key += "'"
		}
		n.parts[key] = element
	}
	return n
}

func keyOf(element *node) string {
	for _, key := range keys {
		if part := element.parts[key]; part != nil && !slices.Contains([]string{"null", `""`, "none"}, part.value) {
			return part.value
		}
	}
	return ""
}

func (m *mask) scalar(field string, value any) string {
	text := fmt.Sprint(value)
	switch v := value.(type) {
	case [16]byte:
		if v == [16]byte{} {
			return "none"
		}
		return m.alias("topic", v)
	case string:
		switch {
		case v == "":
			return `""`
		case field == "ClusterID" || field == "Dir":
			return "any"
		case (field == "MemberID" || field == "LeaderID") && !strings.HasPrefix(v, m.space):
			return m.alias("member", v)
		}
		return strings.ReplaceAll(v, m.space, "")
	case int16:
		if field == "ApiKey" {
			return kmsg.NameForKey(v)
		}
		if strings.HasSuffix(field, "ErrorCode") {
			return errorName(v)
		}
	case int32:
		if field == "SessionID" && v != 0 {
			return m.alias("session", v)
		}
		if field == "Port" && text == m.port {
			return "port"
		}
	case int64:
		switch {
		case field == "ProducerID" && v >= 0:
			return m.alias("producer", v)
		case field == "FinalizedFeaturesEpoch" && v >= 0:
			return "epoch"
		case strings.Contains(field, "Time") && v >= m.began.UnixMilli() && v <= time.Now().UnixMilli():
			return "now"
		case strings.Contains(field, "Time") && v > m.began.Add(-48*time.Hour).UnixMilli():
			return fmt.Sprintf("T%+d", v-origin(m.began))
		}
	}
	return text
}

func errorName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	if err := kerr.TypedErrorForCode(code); err.Code == code {
		return err.Message
	}
	return fmt.Sprint(code)
}

// wholeBatches yields each batch and its bytes. Kafka may end a reply with a
// part of one, which clients drop.
func wholeBatches(bytes []byte) iter.Seq2[kmsg.RecordBatch, []byte] {
	return func(yield func(kmsg.RecordBatch, []byte) bool) {
		for {
			var b kmsg.RecordBatch
			if b.ReadFrom(bytes) != nil || int(b.Length) > len(bytes)-12 || b.Length < 49 || !yield(b, bytes[:12+b.Length]) {
				return
			}
			bytes = bytes[12+b.Length:]
		}
	}
}

func (m *mask) batches(bytes []byte) string {
	var all []string
	for b, whole := range wholeBatches(bytes) {
		text := fmt.Sprintf("%d+%d epoch %d attributes %#x times %s %s records %d:%x", b.FirstOffset, b.LastOffsetDelta,
			b.PartitionLeaderEpoch, b.Attributes, m.scalar("Time", b.FirstTimestamp), m.scalar("Time", b.MaxTimestamp),
			b.NumRecords, crc32.ChecksumIEEE(b.Records))
		if b.ProducerID >= 0 {
			text += fmt.Sprintf(" %s/%d/%d", m.alias("producer", b.ProducerID), b.ProducerEpoch, b.FirstSequence)
		}
		if binary.BigEndian.Uint32(whole[crcAt:]) != checksum(whole) {
			text += " bad checksum"
		}
		all = append(all, text)
	}
	return "[" + strings.Join(all, "; ") + "]"
}

// withoutLaterAborts drops the aborted transactions that begin after a reply's
// records. Kafka lists some, by the size of its files, and clients ignore them.
func withoutLaterAborts(p kmsg.FetchResponseTopicPartition) kmsg.FetchResponseTopicPartition {
	last := int64(-1)
	for b := range wholeBatches(p.RecordBatches) {
		last = b.FirstOffset + int64(b.LastOffsetDelta)
	}
	p.AbortedTransactions = slices.DeleteFunc(slices.Clone(p.AbortedTransactions),
		func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool { return a.FirstOffset > last })
	return p
}

// hasError reports whether a reply holds one of some errors anywhere, or any
// error if none is given.
func hasError(resp kmsg.Response, errs ...*kerr.Error) bool {
	var search func(field string, v reflect.Value) bool
	search = func(field string, v reflect.Value) bool {
		switch {
		case field == "ErrorCode":
			code := int16(v.Int())
			return code != 0 && (errs == nil || slices.Contains(errs, kerr.TypedErrorForCode(code)))
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				if search(v.Type().Field(i).Name, v.Field(i)) {
					return true
				}
			}
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
			for i := range v.Len() {
				if search("", v.Index(i)) {
					return true
				}
			}
		}
		return false
	}
	return search("", reflect.ValueOf(resp).Elem())
}
