package extent

import (
	"slices"
	"time"

	"github.com/tarn/tarn/internal/limits"
)

// RememberedBatches is how many of a producer's batches can be sent again
// safely. Kafka's clients assume five.
const RememberedBatches = 5

// Producer is what a partition remembers of an idempotent producer.
type Producer struct {
	ID    int64
	Epoch int16
	// CoordinatorEpoch is that of the producer's last marker, or -1.
	CoordinatorEpoch int32
	// TxnFirst is the first offset of the open transaction, or -1.
	TxnFirst int64
	// LastTimestamp is the largest timestamp of the last batch.
	LastTimestamp int64
	// LastWrite is when that batch reached the broker, in Unix milliseconds.
	LastWrite int64
	// Recent are the last batches of this epoch, oldest first.
	Recent []Sent
}

// Sent is a batch that a producer may send again.
type Sent struct {
	FirstSequence, LastSequence int32
	BaseOffset                  int64
	Timestamp                   int64
}

// Forget removes, in place, the producers that are idle, or not among the most
// recent. One with an open transaction always stays.
func Forget(producers []Producer, most int, now time.Time) []Producer {
	oldest := now.Add(-limits.ProducerIdle).UnixMilli()
	surplus := len(producers) - max(most, 1)
	if surplus > 0 {
		writes := make([]int64, len(producers))
		for i := range producers {
			writes[i] = producers[i].LastWrite
		}
		slices.Sort(writes)
		oldest = max(oldest, writes[surplus])
	}
	return slices.DeleteFunc(producers, func(p Producer) bool { return p.LastWrite < oldest && p.TxnFirst < 0 })
}
