package access

import (
	"fmt"
	"strconv"
	"strings"
)

// Operation is something that a caller does to a resource. The numbers are Kafka's.
type Operation int8

// The operations. All stands only in ACLs.
const (
	All Operation = iota + 2
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
	CreateTokens
	DescribeTokens
	TwoPhaseCommit
)

var operationNames = [...]string{
	All: "All", Read: "Read", Write: "Write", Create: "Create", Delete: "Delete", Alter: "Alter", Describe: "Describe",
	ClusterAction: "ClusterAction", DescribeConfigs: "DescribeConfigs", AlterConfigs: "AlterConfigs", IdempotentWrite: "IdempotentWrite",
	CreateTokens: "CreateTokens", DescribeTokens: "DescribeTokens", TwoPhaseCommit: "TwoPhaseCommit",
}

// Valid reports whether an ACL can hold the operation.
func (o Operation) Valid() bool { return o >= All && o <= TwoPhaseCommit }

func (o Operation) String() string {
	if !o.Valid() {
		return "operation " + strconv.Itoa(int(o))
	}
	return operationNames[o]
}

// Operations is a set in which bit n is operation n, as in Kafka's authorized-operations fields.
type Operations int32

const everything Operations = 1<<(TwoPhaseCommit+1) - 1<<Read

// Has reports whether o is in the set.
func (s Operations) Has(o Operation) bool { return s&(1<<o) != 0 }

// Kind is a type of resource. The numbers are Kafka's.
type Kind int8

// The kinds. ACLs on delegation tokens and users are kept for tools that copy them, and govern nothing.
const (
	Topics Kind = iota + 2
	Groups
	Clusters
	TransactionalIDs
	DelegationTokens
	Users
)

var kinds = [...]struct {
	name       string
	operations Operations
}{
	Topics:           {"Topic", 1<<Read | 1<<Write | 1<<Create | 1<<Delete | 1<<Alter | 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs},
	Groups:           {"Group", 1<<Read | 1<<Delete | 1<<Describe | 1<<DescribeConfigs | 1<<AlterConfigs},
	Clusters:         {"Cluster", 1<<Create | 1<<Alter | 1<<Describe | 1<<ClusterAction | 1<<DescribeConfigs | 1<<AlterConfigs | 1<<IdempotentWrite},
	TransactionalIDs: {"TransactionalId", 1<<Write | 1<<Describe | 1<<TwoPhaseCommit},
	DelegationTokens: {"DelegationToken", 1 << Describe},
	Users:            {"User", 1<<CreateTokens | 1<<DescribeTokens},
}

// Valid reports whether an ACL can hold the kind.
func (k Kind) Valid() bool { return k >= Topics && k <= Users }

func (k Kind) String() string {
	if !k.Valid() {
		return "resource type " + strconv.Itoa(int(k))
	}
	return kinds[k].name
}

// Resource is what ACLs protect. A topic stands for its schemas and its table too.
type Resource struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// Cluster is the one resource of its kind.
var Cluster = Resource{Clusters, "kafka-cluster"}

// Topic names a topic, which need not exist.
func Topic(name string) Resource { return Resource{Topics, name} }

// Subject returns the topic that governs a subject of the schema registry: the one
// that it is the key or the value of, or else the topic of the subject's own name.
func Subject(name string) Resource {
	for _, suffix := range []string{"-value", "-key"} {
		if topic, ok := strings.CutSuffix(name, suffix); ok && topic != "" {
			return Topic(topic)
		}
	}
	return Topic(name)
}

// Group names a consumer group.
func Group(id string) Resource { return Resource{Groups, id} }

// TransactionalID names a transactional id.
func TransactionalID(id string) Resource { return Resource{TransactionalIDs, id} }

func (r Resource) String() string { return fmt.Sprintf("%s:%.300s", r.Kind, r.Name) }
