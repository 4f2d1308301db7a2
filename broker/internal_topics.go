package broker

const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// internalTopics are made on demand, and only coordinators write to them. A key's
// partition follows from the count, so that is for ever.
var internalTopics = map[string]struct {
	partitions int32
	configs    map[string]string
}{
	offsetsTopic:      {50, map[string]string{"cleanup.policy": "compact"}},
	transactionsTopic: {50, map[string]string{"cleanup.policy": "compact"}},
}
