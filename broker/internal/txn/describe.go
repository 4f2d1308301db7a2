package txn

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Describe describes a transactional id.
func (m *Machine) Describe(id string) (kmsg.DescribeTransactionsResponseTransactionState, error) {
	answer := kmsg.NewDescribeTransactionsResponseTransactionState()
	t := m.transactions[id]
	if t == nil {
		return answer, kerr.TransactionalIDNotFound
	}
	answer.TransactionalID, answer.State = id, t.state.String()
	answer.ProducerID, answer.ProducerEpoch = t.ID, t.Epoch
	answer.TimeoutMillis, answer.StartTimestamp = t.timeoutMs, t.startedAt
	for _, topic := range t.topics() {
		answer.Topics = append(answer.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic.Topic, Partitions: topic.Partitions})
	}
	return answer, nil
}

// Filter is the conditions of a ListTransactions request.
type Filter struct {
	req     *kmsg.ListTransactionsRequest
	pattern *regexp.Regexp
	// UnknownStates are the states in the request that do not exist.
	UnknownStates []string
}

// NewFilter reads a ListTransactions request.
func NewFilter(req *kmsg.ListTransactionsRequest) (*Filter, error) {
	f := &Filter{req: req}
	for _, state := range req.StateFilters {
		if !slices.Contains(kmsg.TransactionStateStrings(), state) {
			f.UnknownStates = append(f.UnknownStates, state)
		}
	}
	if expr := req.TransactionalIDPattern; expr != nil && *expr != "" {
		var err error
		if f.pattern, err = regexp.Compile(*expr); err != nil {
			return nil, kerr.InvalidRegularExpression
		}
		f.pattern.Longest()
	}
	return f, nil
}

func (f *Filter) passes(now int64, t *transaction) bool {
	switch req := f.req; {
	case len(req.StateFilters) > 0 && !slices.Contains(req.StateFilters, t.state.String()),
		len(req.ProducerIDFilters) > 0 && !slices.Contains(req.ProducerIDFilters, t.ID),
		req.DurationFilterMillis >= 0 && now-t.startedAt <= req.DurationFilterMillis:
		return false
	default:
		return f.pattern == nil || f.pattern.FindString(t.id) == t.id
	}
}

// List returns the transactional ids that pass a filter.
func (m *Machine) List(s *step, f *Filter) (listed []kmsg.ListTransactionsResponseTransactionState) {
	for _, t := range m.sorted() {
		if f.passes(s.Now, t) {
			listed = append(listed, kmsg.ListTransactionsResponseTransactionState{TransactionalID: t.id, ProducerID: t.ID, TransactionState: t.state.String()})
		}
	}
	return listed
}
