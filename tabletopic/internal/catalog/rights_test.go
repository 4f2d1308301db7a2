package catalog

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/access"
)

// as makes later requests those of a user who has only the given rights.
func (f *fixture) as(topic string, prefixed bool, ops ...access.Operation) {
	var acls []access.ACL
	for _, op := range ops {
		acls = append(acls, access.ACL{Resource: access.Topic(topic), Prefixed: prefixed, Principal: "User:" + access.Anonymous, Host: "*", Operation: op})
	}
	rules := access.NewRules(acls...)
	f.guard = access.NewGuard(access.Config{Enforce: true})
	f.guard.Follow(func() *access.Rules { return rules })
}

func TestTopicsTableFollowsTheTopicsACLs(t *testing.T) {
	f := newFixture(t)
	f.createOwn("sums")
	change := updates(setProperty("comment", "mine"))

	f.as("shop.orders", false, access.All) // the table's name, which is not the topic's
	f.expect("GET", shopOrders, http.StatusForbidden, "ForbiddenException")
	f.expect("GET", shopTables+"/absent", http.StatusForbidden, "ForbiddenException")
	f.expect("GET", shopTables, http.StatusForbidden, "ForbiddenException")
	f.expect("GET", "/v1/namespaces", http.StatusOK, `[["tarn"]]`)

	f.as("orders", false, access.Write)
	f.expect("GET", "/v1/namespaces", http.StatusOK, `[["shop"],["tarn"]]`)
	f.expect("GET", shopTables, http.StatusOK, `{"identifiers":[{"name":"orders","namespace":["shop"]}]}`)
	f.expect("HEAD", shopOrders, http.StatusNoContent, "")
	f.expect("GET", shopOrders, http.StatusForbidden, "Read")
	f.post(shopOrders, change, http.StatusForbidden, "Alter")

	f.as("orders", false, access.Alter)
	f.post(shopOrders, change, http.StatusForbidden, "Read")

	f.as("orders", false, access.Read, access.Alter)
	f.post(shopOrders, change, http.StatusOK, "mine")
	f.expect("GET", shopTables+"/orders_dlq", http.StatusNotFound, "NoSuchTableException")
	f.expect("GET", "/v1/namespaces/shop%1Forders/tables/files", http.StatusNotFound, "NoSuchTableException")
	f.expect("DELETE", shopOrders, http.StatusForbidden, "Delete")
}

func TestOnePrefixedACLGivesANamespace(t *testing.T) {
	f := newFixture(t)
	secret := f.createOwn("secret")
	f.as("lab.", true, access.All)
	const labTables = "/v1/namespaces/lab/tables"
	table := `{"name":"t","schema":` + oneColumn + `}`
	f.post("/v1/namespaces", `{"namespace":["lab"]}`, http.StatusOK, "")
	f.post("/v1/namespaces", `{"namespace":["labs"]}`, http.StatusForbidden, "Create")
	f.post(labTables, table, http.StatusOK, "")
	f.post(labTables+"/t", updates(setProperty("k", "v")), http.StatusOK, "")

	// No way leads from there to another namespace's table.
	f.post(shopTables, table, http.StatusForbidden, "Create")
	f.post("/v1/tables/rename", `{"source":{"namespace":["shop"],"name":"secret"},"destination":{"namespace":["lab"],"name":"u"}}`, http.StatusForbidden, "Delete")
	f.post("/v1/tables/rename", `{"source":{"namespace":["lab"],"name":"t"},"destination":{"namespace":["shop"],"name":"u"}}`, http.StatusForbidden, "Create")
	f.post("/v1/namespaces/lab/register", fmt.Sprintf(`{"name":"u","metadata-location":%q}`, secret.MetadataURL), http.StatusBadRequest, "only from")

	f.expect("DELETE", labTables+"/t", http.StatusNoContent, "")
	f.expect("DELETE", "/v1/namespaces/lab", http.StatusNoContent, "")
}

func TestATableReadsNoOtherTablesFiles(t *testing.T) {
	f := newFixture(t)
	f.createOwn("secret")
	table, err := NewBuiltin(f.store, f.bucket).Load(t.Context(), "shop.orders")
	require.NoError(t, err)

	_, err = table.Bucket.Get(t.Context(), f.files(table.Dir.Prefix())[0], 0, -1)
	require.NoError(t, err)
	other := f.files(warehouse)[0]
	_, err = table.Bucket.Get(t.Context(), other, 0, -1)
	require.ErrorContains(t, err, "outside its location")
	_, err = table.Bucket.Get(t.Context(), table.Dir.Prefix()+"../../../"+other, 0, -1)
	require.ErrorContains(t, err, "not an object name")
}

func TestTheAuditLogNamesWhatABodyChanged(t *testing.T) {
	f := newFixture(t)
	var log strings.Builder
	f.guard = access.NewGuard(access.Config{Audit: &log})
	defer f.guard.Close()
	f.post("/v1/namespaces", `{"namespace":["lab"]}`, http.StatusOK, "")
	f.post("/v1/namespaces/lab/tables", `{"name":"t","schema":`+oneColumn+`}`, http.StatusOK, "")
	f.post("/v1/tables/rename", `{"source":{"namespace":["lab"],"name":"t"},"destination":{"namespace":["lab"],"name":"u"}}`, http.StatusNoContent, "")
	f.post("/v1/namespaces/lab/tables", `{"name":"u","schema":`+oneColumn+`}`, http.StatusConflict, "")

	require.Regexp(t, `^.*"Topic:lab.","detail":"create namespace"}
.*"Topic:lab.t","detail":"create table"}
.*"Topic:lab.t","detail":"rename table to lab.u"}
$`, log.String())
}
