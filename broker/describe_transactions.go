package broker

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/broker/internal/coordinator"
	"github.com/tarn/tarn/broker/internal/permit"
	"github.com/tarn/tarn/broker/internal/txn"
	"github.com/tarn/tarn/internal/access"
)

func (r *run) describeTransactions(ctx context.Context, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range req.TransactionalIDs {
		var described kmsg.DescribeTransactionsResponseTransactionState
		err := r.withTransaction(ctx, id, func(m *txn.Machine, _ *step) (err error) {
			described, err = m.Describe(id)
			return err
		})
		if err != nil {
			described = kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: coordinator.Code(err)}
		}
		described.Topics = slices.DeleteFunc(described.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
			return !permit.Sees(ctx, access.Topic(t.Topic))
		})
		resp.TransactionStates = append(resp.TransactionStates, described)
	}
	return resp
}
