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

func (r *run) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	resp := kmsg.NewPtrListTransactionsResponse()
	filter, err := txn.NewFilter(req)
	if err == nil {
		resp.UnknownStateFilters = filter.UnknownStates
		err = r.transactions.Each(ctx, func(m *txn.Machine, s *step) {
			resp.TransactionStates = append(resp.TransactionStates, m.List(s, filter)...)
		})
	}
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: coordinator.Code(err)}
	}
	resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
		return !permit.Sees(ctx, access.TransactionalID(t.TransactionalID))
	})
	return resp
}
