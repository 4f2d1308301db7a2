package batch

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/tarn/tarn/internal/limits"
)

// Kafka's error codes.
const (
	corruptMessage         = 2
	messageTooLarge        = 10
	invalidTimestamp       = 32
	unsupportedCompression = 76
	invalidRecord          = 87
)

// Error is why a batch is refused, in the terms of a Produce reply.
type Error struct {
	// Code is Kafka's error code.
	Code int16
	// Record is the index of the first bad record, or -1 if the fault is the whole batch's.
	Record int32
	Reason string
	// Others are the bad records after the first.
	Others []Error
}

func (e *Error) Error() string {
	if e.Record < 0 {
		return e.Reason
	}
	return fmt.Sprintf("record %d: %s", e.Record, e.Reason)
}

func refuse(code int16, format string, args ...any) *Error {
	return &Error{Code: code, Record: -1, Reason: fmt.Sprintf(format, args...)}
}

// Rules are what a topic asks of produced records.
type Rules struct {
	// RequireKey refuses null keys, which compaction could not keep.
	RequireKey bool
	// MinTimestamp and MaxTimestamp bound the producer's timestamps, both
	// inclusive. When both are zero there is no bound.
	MinTimestamp, MaxTimestamp int64
	// AppendTime, if positive, replaces the producer's timestamps.
	AppendTime int64
}

// inflating bounds the memory that producers can make the process decompress
// into. The work is all CPU, so more turns than cores would gain nothing.
var inflating = make(chan struct{}, runtime.GOMAXPROCS(0))

// Admit makes the checks that Kafka makes on a produced batch, and sets its
// max timestamp in place: some clients leave that out. Its error is an *Error.
func Admit(b Batch, r Rules) error {
	if err := admitHeader(b); err != nil {
		return err
	}
	if b.LogAppendTime() {
		if r.AppendTime > 0 {
			return refuse(invalidTimestamp, "a producer may not set the timestamp type to LogAppendTime")
		}
		// Where producers' timestamps count, Kafka only clears the flag.
		be.PutUint16(b[attributesAt:], b.attributes()&^logAppendTimeFlag)
		b.seal()
	}
	var (
		index  int32
		newest int64 = -1
		bad    *Error
	)
	err := b.eachProduced(func(rec *Record) error {
		if rec.Offset != int64(index) {
			return refuse(invalidRecord, "record %d of the batch has offset delta %d", index, rec.Offset)
		}
		if code := r.check(rec); code != 0 {
			bad = r.blame(bad, code, index, rec)
		}
		newest = max(newest, rec.Timestamp)
		index++
		return nil
	})
	if err != nil {
		return err
	}
	if bad != nil {
		return bad
	}

	// A delete horizon is compaction's to set: a producer's could expire its tombstones unread.
	attributes := b.attributes() &^ deleteHorizonFlag
	if r.AppendTime > 0 {
		attributes, newest = attributes|logAppendTimeFlag, r.AppendTime
	}
	if attributes != b.attributes() || newest != b.MaxTimestamp() {
		be.PutUint16(b[attributesAt:], attributes)
		be.PutUint64(b[maxTimestampAt:], uint64(newest))
		b.seal()
	}
	return nil
}

func (b Batch) eachProduced(fn func(*Record) error) error {
	if b.Codec() == None {
		return b.eachUsual(fn)
	}
	inflating <- struct{}{}
	err := b.eachUsual(fn)
	<-inflating
	if errors.Is(err, errTooLarge) {
		return b.eachHuge(&hugeProduced, fn)
	}
	return err
}

// admitHeader checks in Kafka's order, so that a batch with two faults gets the same code.
func admitHeader(b Batch) error {
	if b.BaseOffset() != 0 {
		return refuse(invalidRecord, "the base offset of a produced batch must be 0, not %d", b.BaseOffset())
	}
	if err := b.Verify(); err != nil {
		return err
	}
	switch {
	case b.Count() <= 0:
		return refuse(invalidRecord, "the record batch has a count of %d", b.Count())
	case b.LastOffset()+1 != int64(b.Count()):
		return refuse(invalidRecord, "the record batch covers %d offsets but counts %d records", b.LastOffset()+1, b.Count())
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return refuse(invalidRecord, "the batch of producer %d has sequence %d", b.ProducerID(), b.BaseSequence())
	case b.Control():
		return refuse(invalidRecord, "clients may not write control records")
	case b.Transactional() && b.ProducerID() < 0:
		return refuse(invalidRecord, "a transactional batch needs a producer id")
	}
	return nil
}

// check returns the code of the rule that rec breaks, or 0.
func (r *Rules) check(rec *Record) int16 {
	if r.RequireKey && rec.Key == nil {
		return invalidRecord
	}
	outside := rec.Timestamp < r.MinTimestamp || rec.Timestamp > r.MaxTimestamp
	if outside && rec.Timestamp != -1 && r.AppendTime <= 0 && (r.MinTimestamp != 0 || r.MaxTimestamp != 0) {
		return invalidTimestamp
	}
	return 0
}

// blame adds a bad record to the batch's error. As in Kafka, one bad timestamp decides the code.
func (r *Rules) blame(all *Error, code int16, index int32, rec *Record) *Error {
	if all != nil && code == invalidTimestamp {
		all.Code = code
	}
	if all != nil && 1+len(all.Others) == limits.RecordErrors {
		return all
	}
	one := Error{Code: code, Record: index, Reason: "a compacted topic cannot accept a record without a key"}
	if code == invalidTimestamp {
		one.Reason = fmt.Sprintf("timestamp %d is out of range: it should be within [%d, %d]", rec.Timestamp, r.MinTimestamp, r.MaxTimestamp)
	}
	if all == nil {
		return &one
	}
	all.Others = append(all.Others, one)
	return all
}
