// Package rights says, apart from Tarn's own code, which rights each request
// needs, and makes the users that prove it: on Tarn, and on Apache Kafka.
package rights

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarn/tarn/integration/internal/harness"
)

// Right is an operation on the resources of one kind that a row uses.
type Right struct {
	Kind kmsg.ACLResourceType
	Op   kmsg.ACLOperation
	// Anywhere means that the right counts on any name, so that only a denial of all names takes it away.
	Anywhere bool
}

// The operations.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Topic is a right on topics, and so on their subjects and tables.
func Topic(op kmsg.ACLOperation) Right { return Right{Kind: kmsg.ACLResourceTypeTopic, Op: op} }

// Group is a right on groups.
func Group(op kmsg.ACLOperation) Right { return Right{Kind: kmsg.ACLResourceTypeGroup, Op: op} }

// Transaction is a right on transactional ids.
func Transaction(op kmsg.ACLOperation) Right {
	return Right{Kind: kmsg.ACLResourceTypeTransactionalId, Op: op}
}

// Cluster is a right on the cluster.
func Cluster(op kmsg.ACLOperation) Right { return Right{Kind: kmsg.ACLResourceTypeCluster, Op: op} }

// All lists rights.
func All(rights ...Right) []Right { return rights }

func (r Right) String() string { return fmt.Sprint(r.Op, " on ", r.Kind) }

// ACL is a rule for CreateACLs.
type ACL = kmsg.CreateACLsRequestCreation

// Allow gives a user the right on the names with a prefix, or on all for "*".
func (r Right) Allow(user, prefix string) ACL {
	acl := ACL{
		ResourceType: r.Kind, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + user, Host: "*", Operation: r.Op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
	if r.Kind == kmsg.ACLResourceTypeCluster {
		acl.ResourceName, acl.ResourcePatternType = "kafka-cluster", kmsg.ACLResourcePatternTypeLiteral
	} else if prefix == "*" {
		acl.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
	}
	return acl
}

// Deny is the opposite of Allow.
func (r Right) Deny(user, prefix string) ACL {
	if r.Anywhere {
		prefix = "*"
	}
	acl := r.Allow(user, prefix)
	acl.PermissionType = kmsg.ACLPermissionTypeDeny
	return acl
}

// User is someone who tries a row.
type User struct {
	Name string
	// Label says what the user has or lacks.
	Label   string
	Allowed bool
	ACLs    []ACL
}

// Cast returns the users of a row whose names start with prefix: one with no ACL;
// for each right that it needs, one with every other right that there is; and
// last, one with just those, and one with each right that does instead.
func Cast(prefix string, needs, instead []Right) []User {
	users := []User{{Name: prefix + "-none", Label: "with no right", Allowed: len(needs) == 0}}
	for i, lacking := range needs {
		u := User{Name: fmt.Sprint(prefix, "-lacks", i), Label: fmt.Sprint("with all but ", lacking)}
		for _, on := range []func(kmsg.ACLOperation) Right{Topic, Group, Transaction, Cluster} {
			u.ACLs = append(u.ACLs, on(kmsg.ACLOperationAll).Allow(u.Name, "*"))
		}
		for _, r := range append([]Right{lacking}, instead...) {
			u.ACLs = append(u.ACLs, r.Deny(u.Name, prefix))
		}
		users = append(users, u)
	}
	enough := slices.Collect(slices.Chunk(instead, 1))
	if len(needs) > 0 {
		enough = append(enough, needs)
	}
	for i, has := range enough {
		u := User{Name: fmt.Sprint(prefix, "-has", i), Label: fmt.Sprint("with only ", has), Allowed: true}
		for _, r := range has {
			u.ACLs = append(u.ACLs, r.Allow(u.Name, prefix))
		}
		users = append(users, u)
	}
	return users
}

// Enrol creates users and their ACLs, and waits until the broker goes by them.
func Enrol(t testing.TB, addr string, users ...User) {
	t.Helper()
	root := Login(t, addr, harness.SuperUser)
	defer root.Close()
	credentials, acls := &kmsg.AlterUserSCRAMCredentialsRequest{}, &kmsg.CreateACLsRequest{Version: 3}
	for _, u := range users {
		credentials.Upsertions, acls.Creations = append(credentials.Upsertions, credential(u.Name)), append(acls.Creations, u.ACLs...)
	}
	// Kafka answers before it applies a change, but applies them in order.
	root.Must(acls)
	root.Must(credentials)
	harness.Eventually(t, "the new users", func() error {
		c := Dial(t, addr)
		defer c.Close()
		return c.login(users[len(users)-1].Name)
	})
}

func credential(user string) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	const scramSHA256, iterations, salt = 1, 4096, "a pinch of salt"
	salted, _ := pbkdf2.Key(sha256.New, harness.Password(user), []byte(salt), iterations, sha256.Size) // fails only for a bad length
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: scramSHA256, Iterations: iterations, Salt: []byte(salt), SaltedPassword: salted}
}

// mechanism is PLAIN for the super user, whom Kafka knows from its settings, and SCRAM for the users made later.
func mechanism(user string) sasl.Mechanism {
	if user == harness.SuperUser {
		return plain.Auth{User: user, Pass: harness.Password(user)}.AsMechanism()
	}
	return scram.Auth{User: user, Pass: harness.Password(user)}.AsSha256Mechanism()
}
