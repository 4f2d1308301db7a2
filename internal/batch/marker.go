package batch

// A marker is a control batch of one record:
//
//	key    version:i16 type:i16
//	value  version:i16 coordinatorEpoch:i32
const (
	abortMarker  = 0
	commitMarker = 1
)

// Marker returns the batch that ends a producer's transaction in a partition.
func Marker(producerID int64, epoch int16, coordinatorEpoch int32, commit bool, nowMs int64) Batch {
	key := []byte{0, 0, 0, abortMarker}
	if commit {
		key[3] = commitMarker
	}
	b := Builder{
		options: Options{Transactional: true, ProducerID: producerID, ProducerEpoch: epoch, BaseSequence: -1},
		flags:   controlFlag,
	}
	b.Add(&Record{Timestamp: nowMs, Key: key, Value: be.AppendUint32([]byte{0, 0}, uint32(coordinatorEpoch))})
	return b.Finish()
}

// Marker reads how a transaction ended; ok is false if b is no marker.
func (b Batch) Marker() (commit bool, coordinatorEpoch int32, ok bool) {
	var r Record
	if !b.Control() || b.Codec() != None {
		return false, 0, false
	}
	if _, parsed := r.parse(b[HeaderSize:]); !parsed || len(r.Key) < 4 || len(r.Value) < 6 {
		return false, 0, false
	}
	kind := be.Uint16(r.Key[2:])
	return kind == commitMarker, int32(be.Uint32(r.Value[2:])), kind == commitMarker || kind == abortMarker
}
