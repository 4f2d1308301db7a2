//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// markup would run, or fetch from the broker's own port, if a page took it for HTML.
const markup = `<img src=x onerror=alert(1)></pre><script>alert(2)</script>`

// TestConsole takes one tab through a cluster's life. Its tables are in an
// outside catalog, which is another Tarn's, so that the drill can stop it.
func TestConsole(t *testing.T) {
	t.Parallel()
	b, catalog := startBrowser(t), h.Dev(t)
	tarn := h.Dev(t, append(h.LoginFlags(t), "--catalog="+h.CatalogURL(catalog), "--table-freshness=1s", "--flush-interval=200ms")...)
	admin := h.As(tarn, h.SuperUser)
	cli := h.NewCLI(t, tarn.URL()).Env("TARN_USER="+h.SuperUser, "TARN_PASSWORD="+h.Password(h.SuperUser))

	b.do("open", tarn.URL()+"/ui")
	b.signIn(h.SuperUser, "wrong")
	b.look("sign-in", "Refused")
	b.signIn(h.SuperUser, h.Password(h.SuperUser))
	emptyPages(b, tarn)
	busyPages(t, b, admin, cli)
	drill(t, b, catalog, cli)
	pagesOfAUser(t, b, tarn)

	tarn.Kill()
	b.look("broker-down", "The broker does not answer.", "As of", "users")
}

func (b *browser) signIn(user, password string) {
	b.do("fill", "[name=user]", user)
	b.do("fill", "[name=secret]", password)
	b.do("click", "form button")
}

func emptyPages(b *browser, tarn *h.Node) {
	b.look("empty-overview", "healthy", tarn.Addr, "0 partitions")
	b.follow("Topics")
	b.do("lose", "Brokers")
	b.look("empty-topics", "no topic to show yet", "tarn topic create events tarn.table.mode=json --server "+tarn.URL()+" --user admin")
	for page, text := range map[string]string{"Tables": "no table to show", "Groups": "no consumer group to show", "Schemas": "no schema to show"} {
		b.follow(page)
		b.see(text)
	}
	b.do("open", tarn.URL()+"/ui/#/topics/%3Cb%3Enone")
	b.see("<b>none", "Not found")
	b.do("open", tarn.URL()+"/ui/#/topics/%")
	b.see("no such page")
}

func busyPages(t *testing.T, b *browser, admin h.Target, cli h.CLI) {
	schema := filepath.Join(t.TempDir(), "user.avsc")
	require.NoError(t, os.WriteFile(schema, []byte(`{"type": "record", "name": "User", "doc": "`+markup+`",
		"fields": [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]}`), 0o600))
	cli.Run("topic", "create", "orders", "--partitions=3", "tarn.table.mode=json")
	cli.Run("topic", "create", "users")
	cli.Run("topic", "create", strings.Repeat("long-name.", 20)+"x")
	cli.Stdin(strings.Repeat(`{"product": "compass", "quantity": 2}`+"\n", 40)).Run("topic", "produce", "orders", "--partition=0")
	cli.Run("topic", "produce", "orders", "--partition=1", "--key="+markup, "--header="+markup, markup+"\u202e")
	cli.Run("topic", "produce", "users", "--schema="+schema, `{"id": 9007199254740993, "name": "Ada"}`)
	cli.Run("topic", "consume", "orders", "--partition=0", "--count=15", "--group=billing")
	h.Poll(t, h.Client(t, admin, h.Eager(), kgo.ConsumerGroup(markup), kgo.ClientID(markup), kgo.ConsumeTopics("users")), 1)

	b.follow("Topics")
	b.look("topics", "orders 3 41", "users 1 1", "tarn.orders")
	b.do("fill", ".filter", "ORD")
	b.do("lose", "users")
	b.follow("orders")
	b.do("click", "summary")
	b.look("topic", markup+`\u202e`, "Key "+markup, "Header <img src: x onerror", "billing empty 0 25", "tarn.table.mode json")
	b.follow("Topics")
	b.follow("users")
	b.do("click", "summary")
	b.see(`"id": 9007199254740993`, "1 (avro)")

	b.follow("Groups")
	b.look("groups", "billing empty 0 orders 25", markup+" stable 1 users")
	b.follow(markup)
	b.look("group", "users 0 "+markup, "127.0.0.1")
	b.follow("Schemas")
	b.follow("users-value")
	b.look("schema", `"doc": "`+markup+`"`, "Avro", "backward")

	b.follow("Tables")
	b.follow("tarn.orders")
	b.look("table", "Rows 40", "Dead letters 1", markup, "The table lacks nothing before", `load_table("tarn.orders")`)
	b.do("count", ".chart path.stream, .chart path.table", "2")
	b.do("click", "button:text-is('Spark')")
	b.see("SELECT * FROM lake.`tarn`.`orders`")
	b.do("count", "main img, main script", "0")
}

// drill stops the catalog. The page stays open, so it must follow by itself.
func drill(t *testing.T, b *browser, catalog *h.Node, cli h.CLI) {
	catalog.Kill()
	cli.Run("topic", "produce", "orders", `{"product": "map"}`, `{"product": "tent"}`)
	b.look("table-stalled", "The table is stalled", "behind the stream", catalog.HTTP, "connection refused", "2 offsets to go")
	status := cli.Await(0, []string{"table", "status", "orders"}, "stalled", catalog.HTTP, "connection refused")
	require.Regexp(t, `Lag +[1-9][0-9.ms]*s, 2 offsets`, status)
	cli.Await(3, []string{"status"}, "table tarn.orders is stalled", "connection refused")
	b.follow("Overview")
	b.look("overview-stalled", "1 problem", "table tarn.orders is stalled", "connection refused")
	b.follow("tarn.orders")
	b.see("The table is stalled")

	catalog.Start()
	b.see("Rows 42", "nothing to catch up on")
	b.do("lose", "stalled", "connection refused")
	require.NotContains(t, cli.Await(0, []string{"table", "status", "orders"}, "0s, 0 offsets"), "refused")
	cli.Await(0, []string{"status"}, "The cluster is healthy.")
	b.follow("Overview")
	b.look("overview", "healthy", "tarn.orders")
}

// pagesOfAUser is the console of someone who may describe one topic, and no more.
func pagesOfAUser(t *testing.T, b *browser, tarn *h.Node) {
	h.AddUser(t, tarn, "ann")
	_, err := h.Admin(t, h.As(tarn, h.SuperUser)).CreateACLs(h.Context(t),
		kadm.NewACLs().Allow("User:ann").Topics("users").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpDescribe))
	require.NoError(t, err)
	b.do("click", ".sign-out")
	b.signIn("ann", h.Password("ann"))
	b.see("Not allowed", "The other pages show what you may see.")
	b.do("lose", "orders")
	b.follow("Topics")
	b.see("users")
	b.do("lose", "orders")
	b.follow("users")
	b.look("topic-refused", "User:ann is not allowed Read on Topic:users", "No group reads this topic")
	b.do("lose", "Ada")
}
