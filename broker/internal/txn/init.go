package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/internal/limits"
)

// CheckID refuses a transactional id that cannot exist.
func CheckID(id string) error {
	if id == "" || len(id) > limits.CoordinatorNameBytes {
		return kerr.InvalidRequest
	}
	return nil
}

// CheckTimeout refuses a transaction timeout that is out of range.
func CheckTimeout(ms int32) error {
	if ms <= 0 || int64(ms) > limits.MaxTransactionTimeout.Milliseconds() {
		return kerr.InvalidTransactionTimeout
	}
	return nil
}

// Init gives a transactional id a new epoch, which fences whoever had it. A
// producer that is recovering from an error says what it had (KIP-360). An open
// transaction is aborted first, and the caller is told to try again.
func (m *Machine) Init(s *step, id string, timeoutMs int32, had *coordinator.Producer) (coordinator.Producer, error) {
	t := m.transactions[id]
	if t == nil && s.Full {
		return producer{}, coordinator.ErrFull
	}
	if t == nil {
		t = &transaction{id: id, producer: producer{ID: -1, Epoch: lastEpoch}, nextID: -1}
		had = nil
	}
	current := had == nil || *had == t.producer
	retry := !current && had.Epoch == t.previousEpoch && (had.ID == t.ID || had.ID == t.previousID && had.Epoch >= lastEpoch)
	switch {
	case t.preparing():
		return producer{}, kerr.ConcurrentTransactions
	case t.state == ongoing && current:
		m.fence(s, t)
		return producer{}, kerr.ConcurrentTransactions
	case t.state == ongoing || !current && !retry:
		return producer{}, kerr.ProducerFenced
	}

	next := t.producer
	if current && t.Epoch >= lastEpoch || t.Epoch > lastEpoch {
		var ok bool
		if next.ID, ok = m.cfg.NewProducerID(); !ok {
			return producer{}, ErrNeedProducerID
		}
		next.Epoch, t.previousID = 0, t.ID
	} else if current {
		next.Epoch++
	}
	t.previousEpoch = -1
	if had != nil {
		t.previousEpoch = had.Epoch
	}
	t.producer, t.state, t.timeoutMs, t.startedAt = next, empty, timeoutMs, -1
	m.transactions[id] = t
	t.record(s)
	return next, nil
}
