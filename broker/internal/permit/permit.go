// Package permit applies ACLs to Kafka requests.
//
// An API declares what it needs of each kind of resource. Admit puts that in the
// request's context, and the lookups of topics, groups and transactions ask Topic,
// Group and Transaction. So a handler reaches nothing of a kind that its API did not declare.
package permit

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarn/tarn/internal/access"
)

// Needs is the operation that an API needs on each resource that a request names.
type Needs struct {
	// Cluster is checked before the handler runs, and covers all that the request names.
	Cluster access.Operation

	Topic, Group, Transaction access.Operation

	nothing bool
}

// Nothing is what an API needs that tells every client the same. It is not the zero Needs, which is a mistake.
var Nothing = Needs{nothing: true}

type needsKey struct{}

// Admit returns the context for a request's handler, unless the caller lacks the right on the cluster.
func Admit(ctx context.Context, needs Needs) (context.Context, error) {
	if needs.Cluster != 0 {
		if err := Check(ctx, needs.Cluster, access.Cluster); err != nil {
			return nil, err
		}
	}
	return context.WithValue(ctx, needsKey{}, needs), nil
}

// Own returns a context for what the broker does on its own account.
func Own(ctx context.Context) context.Context {
	return context.WithValue(ctx, needsKey{}, Needs{Cluster: access.ClusterAction})
}

// Topic checks what the API needs on a topic.
func Topic(ctx context.Context, name string) error { return declared(ctx, access.Topic(name)) }

// Group checks what the API needs on a group.
func Group(ctx context.Context, id string) error { return declared(ctx, access.Group(id)) }

// Transaction checks what the API needs on a transactional id.
func Transaction(ctx context.Context, id string) error {
	return declared(ctx, access.TransactionalID(id))
}

func declared(ctx context.Context, on access.Resource) error {
	needs, _ := ctx.Value(needsKey{}).(Needs)
	if needs.Cluster != 0 {
		return nil
	}
	ops := [...]access.Operation{access.Topics: needs.Topic, access.Groups: needs.Group, access.TransactionalIDs: needs.Transaction}
	return Check(ctx, ops[on.Kind], on)
}

// Check is for what a request needs beyond its API's Needs. Its error is a
// *kerr.Error too, and is audited.
func Check(ctx context.Context, op access.Operation, on access.Resource) error {
	err := access.From(ctx).Check(op, on)
	if err == nil {
		return nil
	}
	code := kerr.ClusterAuthorizationFailed
	switch on.Kind {
	case access.Topics:
		code = kerr.TopicAuthorizationFailed
	case access.Groups:
		code = kerr.GroupAuthorizationFailed
	case access.TransactionalIDs:
		code = kerr.TransactionalIDAuthorizationFailed
	}
	return refusal{err, code}
}

// Creation checks that the caller may create the topic, or any topic.
func Creation(ctx context.Context, topic string) error {
	if access.From(ctx).May(access.Create, access.Cluster) {
		return nil
	}
	return Check(ctx, access.Create, access.Topic(topic))
}

// Sees reports whether a list may show the resource to the caller.
func Sees(ctx context.Context, on access.Resource) bool {
	return access.From(ctx).May(access.Describe, on)
}

// Operations fills an authorized-operations field.
func Operations(ctx context.Context, on access.Resource) int32 {
	if on == access.Cluster && !Sees(ctx, on) {
		return 0
	}
	return int32(access.From(ctx).Operations(on))
}

// Refused reports whether err is a refusal of this package.
func Refused(err error) bool { return errors.As(err, new(refusal)) }

type refusal struct {
	error
	code *kerr.Error
}

func (r refusal) Unwrap() error { return r.code }
