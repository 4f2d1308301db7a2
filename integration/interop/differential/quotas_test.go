//go:build interop

package differential

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	entityPart = kmsg.AlterClientQuotasRequestEntryEntity
	quotaOp    = kmsg.AlterClientQuotasRequestEntryOp
	component  = kmsg.DescribeClientQuotasRequestComponent
)

// quotas sets none that would apply to the client of these tests.
func quotas(s *session) {
	const produce, fetch = "producer_byte_rate", "consumer_byte_rate"
	user, client := entityPart{Type: "user", Name: new(s.name("user"))}, entityPart{Type: "client-id", Name: new(s.name("a/b c"))}
	alter := func(entity []entityPart, ops ...quotaOp) *kmsg.AlterClientQuotasRequest {
		return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{Entity: entity, Ops: ops}}}
	}
	change := func(label string, req *kmsg.AlterClientQuotasRequest) {
		resp := s.ask(req).(*kmsg.AlterClientQuotasResponse)
		for _, e := range resp.Entries {
			sortByText(e.Entity)
		}
		s.record(label, req, resp, true)
	}
	describe := func(label string, strict bool, components ...component) {
		req := &kmsg.DescribeClientQuotasRequest{Components: components, Strict: strict}
		resp := s.ask(req).(*kmsg.DescribeClientQuotasResponse)
		for _, e := range resp.Entries {
			sortByText(e.Entity)
			sortByText(e.Values)
		}
		sortByText(resp.Entries)
		s.record(label, req, resp, true)
	}

	alone := []entityPart{user}
	change("a user", alter(alone, quotaOp{Key: produce, Value: 1000}, quotaOp{Key: fetch, Value: 2000}))
	change("a client id", alter([]entityPart{client}, quotaOp{Key: produce, Value: 3000}))
	change("both", alter([]entityPart{client, user}, quotaOp{Key: fetch, Value: 4000}))
	change("a user's default client id", alter([]entityPart{{Type: "client-id"}, user}, quotaOp{Key: fetch, Value: 5000}))
	change("a rehearsal", with(alter(alone, quotaOp{Key: produce, Value: 7}), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	change("no entity", alter(nil, quotaOp{Key: produce, Value: 1}))
	change("an empty name", alter([]entityPart{{Type: "user", Name: new("")}}, quotaOp{Key: produce, Value: 1}))
	change("an unknown type", alter([]entityPart{{Type: "team", Name: user.Name}}, quotaOp{Key: produce, Value: 1}))
	change("an unknown key", alter(alone, quotaOp{Key: produce, Value: 9}, quotaOp{Key: "speed", Value: 1}))
	change("removing an unknown key", alter(alone, quotaOp{Key: "speed", Remove: true}))
	change("a key twice", alter(alone, quotaOp{Key: produce, Value: 1}, quotaOp{Key: produce, Value: 2}))
	change("zero", alter(alone, quotaOp{Key: produce}))
	change("a fraction", alter(alone, quotaOp{Key: produce, Value: 1.5}))
	rehearse := func(label string, entity entityPart, key string) {
		change(label, with(alter([]entityPart{entity}, quotaOp{Key: key, Value: 50}), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	}
	rehearse("request time", user, "request_percentage")
	rehearse("controller mutations", user, "controller_mutation_rate")
	rehearse("connections by address", entityPart{Type: "ip", Name: new("192.0.2.1")}, "connection_creation_rate")
	s.settle()

	ofUser, ofClient := component{EntityType: "user", Match: user.Name}, component{EntityType: "client-id", Match: client.Name}
	describe("a user", false, ofUser)
	describe("only a user", true, ofUser)
	describe("a client id", false, ofClient)
	describe("both", true, ofUser, ofClient)
	describe("the default client id", true, ofUser, component{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault})
	describe("any client id", true, ofUser, component{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny})
	describe("any address", false, component{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny})
	describe("a type twice", false, ofUser, ofUser)
	describe("an unknown type", false, component{EntityType: "team", Match: user.Name})
	describe("no name", false, component{EntityType: "user"})

	change("removing one", alter(alone, quotaOp{Key: produce, Remove: true}))
	change("removing the last", alter([]entityPart{client, user}, quotaOp{Key: fetch, Remove: true}))
	s.settle()
	describe("what is left", false, ofUser)
}

// sortByText orders a list whose elements have no key by which the mask could.
func sortByText[T any](items []T) {
	text := func(item T) string {
		encoded, _ := json.Marshal(item) // a reply holds nothing that JSON cannot
		return string(encoded)
	}
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(text(a), text(b)) })
}
