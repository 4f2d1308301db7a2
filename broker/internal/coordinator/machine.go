// Package coordinator runs state machines on the partitions of an internal
// topic. A machine has no clock, goroutine or I/O: each input is a Step that
// brings the time and collects records and effects. The runtime appends the
// records, and holds the effects back until they are durable.
package coordinator

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/batch"
)

// Log is one partition of an internal topic, for one spell of ownership.
type Log interface {
	Index() int32
	Epoch() int32
	// Replay yields every batch from the start, markers too.
	Replay(ctx context.Context, fn func(batch.Batch) error) error
	// Append orders batches by call. wait returns once the batch is durable.
	// Errors are *kerr.Error.
	Append(b batch.Batch) (offset int64, wait func(context.Context) error, err error)
	// Confirm proves that this broker still owned the partition after the call began.
	Confirm(ctx context.Context) error
	// Done is closed when ownership ends.
	Done() <-chan struct{}
}

// Machine is the state that one partition's records describe.
type Machine interface {
	// Apply takes an entry of the log: each one during a load, and later each
	// that the machine proposed and the log accepted.
	Apply(Entry) error
	// Start ends the load.
	Start(*Step)
	Timers() *Timers
}

// Record is a keyed record. A nil Value is a tombstone.
type Record struct {
	Key, Value []byte
	// Time is the Now of the step that wrote the record. Only a load sets it.
	Time int64
}

// CheckVersion reads the int16 that opens a key or a value, and refuses one
// newer than known.
func CheckVersion(format string, encoded []byte, known int16) error {
	if len(encoded) < 2 {
		return fmt.Errorf("a %s record is cut short", format)
	}
	if v := int16(binary.BigEndian.Uint16(encoded)); v > known {
		return fmt.Errorf("%s format %d is newer than this binary, which reads up to %d: upgrade Tarn", format, v, known)
	}
	return nil
}

// Producer is a transactional producer at one epoch.
type Producer struct {
	ID    int64
	Epoch int16
}

// Marker ends a producer's transaction.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// Entry is one batch of the log: records or a marker. Apply may keep its bytes.
type Entry struct {
	Records  []Record
	Producer *Producer // set inside a transaction, and for a marker
	Marker   *Marker
}

// Step is one input to a machine, and what came of it.
type Step struct {
	// Now is the time in Unix milliseconds.
	Now int64
	// Full says that the broker has no memory for more state of this kind. What
	// the machine has goes on working.
	Full bool
	// Records describe changes that the machine has already made. They are one
	// atomic batch. If the log refuses it, the machine is loaded afresh.
	Records []Record
	// Proposal is a change that the machine has not made yet. It follows
	// Records, and comes back through Apply if the log accepts it.
	Proposal *Entry
	// Effects run in order once everything up to this step is durable. They
	// must not block.
	Effects []func()
}

// Write adds to the step's records.
func (s *Step) Write(records ...Record) { s.Records = append(s.Records, records...) }

// Then adds an effect.
func (s *Step) Then(effect func()) { s.Effects = append(s.Effects, effect) }

// Reply is a request that a machine may keep and answer, once, in a later step.
type Reply[T any] func(T)

// Send answers the request when the step is durable.
func (r Reply[T]) Send(s *Step, answer T) { s.Then(func() { r(answer) }) }

// Index is the partition that holds a key. It is Kafka's choice, which hashes
// the key as a Java string.
func Index(key string, partitions int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// Code is the Kafka error code for an error from this package or a machine.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Code
	}
	return kerr.CoordinatorNotAvailable.Code
}
