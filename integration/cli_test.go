package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/api"
)

// TestCommandsOnACluster asks one broker about what another owns. Its last steps break the cluster.
func TestCommandsOnACluster(t *testing.T) {
	t.Parallel()
	cluster := h.StartCluster(t, h.ClusterConfig{Brokers: 2, WALNodes: 3, Flags: []string{"--lease=3s"}})
	for _, step := range []struct {
		name string
		run  func(t *testing.T, cluster *h.Cluster, one, other h.CLI)
	}{
		{"a topic's life", topicLife},
		{"records go where Kafka's clients put them", recordsMatchKafkaClients},
		{"only committed records are read", onlyCommittedRecords},
		{"schemas", recordsWithSchemas},
		{"groups and their lag", groupsAndLag},
		{"mistakes", commandMistakes},
		{"bad requests", badAPIRequests},
		{"a broker dies under produce", produceThroughACrash},
		{"status and check name what is down", statusAndCheck},
	} {
		t.Run(step.name, func(t *testing.T) {
			step.run(t, cluster, h.NewCLI(t, cluster.Broker(1).URL()), h.NewCLI(t, cluster.Broker(2).URL()))
		})
	}
}

func topicLife(t *testing.T, _ *h.Cluster, one, other h.CLI) {
	require.Equal(t, "Created topic life, with 2 partitions and the table tarn.life.\n",
		one.Run("topic", "create", "life", "--partitions=2", " Tarn.Table.Mode = raw ", "retention.ms=7200000"))
	other.Refuses(1, `topic "life" already exists`, "topic", "create", "life")
	require.Contains(t, other.Run("topic", "create", "life", "--if-not-exists"), "already exists, with 2 partitions")
	other.Refuses(1, "no increase", "topic", "configure", "life", "--partitions=1", "retention.ms=1")
	one.Refuses(1, "retention.ms", "topic", "configure", "life", "--partitions=9", "retention.ms=soon")
	require.Regexp(t, `retention.ms +7200000\n`, other.Run("topic", "describe", "life"), "a refused change leaves both halves undone")

	other.Run("topic", "configure", "life", "--partitions=4", "--reset=retention.ms", "max.message.bytes=2000")
	one.Stdin(strings.Repeat("a hundred bytes"+strings.Repeat(".", 85)+"\n", 100)).Run("topic", "produce", "life")
	one.Refuses(1, "max.message.bytes is 2000", "topic", "produce", "life", strings.Repeat("x", 3000))
	var detail api.TopicDetail
	other.JSON(&detail, "topic", "describe", "life")
	require.Len(t, detail.PartitionList, 4)
	require.Equal(t, new(int64(100)), detail.Records)
	require.Equal(t, []api.Setting{{Name: "max.message.bytes", Value: "2000"}, {Name: "tarn.table.mode", Value: "raw"}},
		slices.DeleteFunc(detail.Settings, func(s api.Setting) bool { return s.Default }))
	require.Regexp(t, `life +4 +100 .* tarn.life\n`, one.Run("topic", "list", "LIF"))
	require.Contains(t, one.Run("__complete", "topic", "consume", "li"), "life\n")

	one.Run("topic", "delete", "life")
	require.JSONEq(t, "[]", other.Run("topic", "list", "life", "--json"))
	other.Refuses(1, `there is no topic "life"`, "topic", "produce", "life", "x")
}

func recordsMatchKafkaClients(t *testing.T, cluster *h.Cluster, one, other h.CLI) {
	one.Run("topic", "create", "keyed", "--partitions=5")
	input, want := "\uFEFF", []string{"gone\tnull", "bytes\t\xff\x00"}
	for i := range 6000 { // more than a page
		want = append(want, fmt.Sprintf("k%d\t<v=%d>", i%50, i))
		input += want[len(want)-1] + "\r\n"
	}
	input += "\n  \ngone\t\nbytes\t\xff\x00"
	require.Equal(t, "Wrote 6002 records to keyed.\n", one.Stdin(input).Run("topic", "produce", "keyed", `--key-separator=\t`, "--header=from=a=b"))

	byKey := kgo.StickyKeyPartitioner(nil).ForTopic("keyed")
	stored := h.ReadTopic(t, cluster, "keyed")
	for partition, records := range stored {
		for _, r := range records {
			require.EqualValues(t, byKey.Partition(r, 5), partition)
			require.Equal(t, []kgo.RecordHeader{{Key: "from", Value: []byte("a=b")}}, r.Headers)
			require.Equal(t, string(r.Key) == "gone", r.Value == nil)
		}
	}
	slices.Sort(want)
	require.Equal(t, want, slices.Sorted(slices.Values(outputLines(other.Run("topic", "consume", "keyed", "--keys")))))
	require.Equal(t, string(stored[2][7].Value)+"\n"+string(stored[2][8].Value)+"\n", other.Run("topic", "consume", "keyed", "--partition=2", "--from=7", "-n2"))
	require.Empty(t, other.Run("topic", "consume", "keyed", "--from=end"))
	require.Empty(t, other.Run("topic", "consume", "keyed", "--from=999999"))

	future := time.Now().Add(10 * time.Minute).Truncate(time.Second)
	for i, partition := range []int32{4, 0, 3} {
		h.Produce(t, cluster, []*kgo.Record{{Topic: "keyed", Partition: partition, Value: []byte{0xff, byte(i)}, Timestamp: future.Add(time.Duration(i) * time.Second)}})
	}
	require.Equal(t, "\xff\x01\n\xff\x02\n", one.Run("topic", "consume", "keyed", "--last=2"))
	require.JSONEq(t, fmt.Sprintf(`{"partition": 3, "offset": %d, "timestamp": %q, "key": null, "value": "/wI=", "valueFormat": "binary"}`,
		len(stored[3]), future.Add(2*time.Second).UTC().Format("2006-01-02T15:04:05.000Z")),
		one.Run("topic", "consume", "keyed", "--json", "--from="+future.Add(2*time.Second).Format(time.RFC3339)))

	follower := h.Spawn(t, "follower", other.Command("topic", "consume", "keyed", "--last=1", "--follow", "--count=2"))
	follower.WaitFor("\xff\x02")
	one.Run("topic", "produce", "keyed", "news")
	require.Zero(t, follower.Wait())
	require.Contains(t, follower.Log(), "news\n")
}

func outputLines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func onlyCommittedRecords(t *testing.T, cluster *h.Cluster, one, other h.CLI) {
	one.Run("topic", "create", "txn")
	client := h.Client(t, cluster, h.Eager(), kgo.TransactionalID("cli"), kgo.DefaultProduceTopic("txn"))
	for _, value := range []string{"kept", "aborted", "kept too", "open"} {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(h.Context(t), kgo.StringRecord(value)).FirstErr())
		if value != "open" {
			require.NoError(t, client.EndTransaction(h.Context(t), kgo.TransactionEndTry(value != "aborted")))
		}
	}
	for _, cli := range []h.CLI{one, other} {
		require.Equal(t, "kept\nkept too\n", cli.Run("topic", "consume", "txn"))
		require.Equal(t, "kept too\n", cli.Run("topic", "consume", "txn", "--last=1"))
	}
}

func recordsWithSchemas(t *testing.T, cluster *h.Cluster, one, other h.CLI) {
	const value = `{"name":"Ada","id":7}`
	for _, c := range []struct{ file, mode, schema string }{
		{"a.avsc", "schema", `{"type":"record","name":"U","fields":[{"name":"name","type":"string"},{"name":"id","type":["null","int"]}]}`},
		{"p.proto", "schema", `syntax = "proto3"; message U { string name = 1; int32 id = 2; }`},
		{"j.json", "schema", `{"type":"object","properties":{"name":{"type":"string"},"id":{"type":"integer"}}}`},
		{"l.proto", "latest", `syntax = "proto3"; message U { string name = 1; int32 id = 2; }`},
	} {
		topic, file := "typed_"+c.file[:1], filepath.Join(t.TempDir(), c.file)
		require.NoError(t, os.WriteFile(file, []byte(c.schema), 0o600))
		one.Run("topic", "create", topic, "tarn.table.mode="+c.mode, "tarn.table.invalid=reject")
		one.Refuses(1, "register the topic's schema first", "topic", "produce", topic, value)
		// The table's own decoder takes what was encoded, or the broker would reject it.
		one.Run("topic", "produce", topic, "--schema="+file, value)
		other.Refuses(1, "record 2: the value does not fit schema", "topic", "produce", topic, value, `{"name":`)
		require.Equal(t, value+"\n", other.Run("topic", "consume", topic))
		require.Equal(t, string(h.ReadTopic(t, cluster, topic)[0][0].Value)+"\n", other.Run("topic", "consume", topic, "--raw"))
	}
	one.Run("topic", "create", "unknown")
	one.Stdin("\x00\x00\x00\x10\x00abc").Run("topic", "produce", "unknown")
	outcome := one.Try("topic", "consume", "unknown")
	require.Equal(t, "\x00\x00\x00\x10\x00abc\n", outcome.Out)
	require.Contains(t, outcome.Err, "schema id 4096 is not in the schema registry")
}

func groupsAndLag(t *testing.T, cluster *h.Cluster, one, other h.CLI) {
	one.Run("topic", "create", "read", "--partitions=2")
	one.Run("topic", "produce", "read", "--partition=0", "a", "b", "c")
	one.Run("topic", "produce", "read", "--partition=1", "d", "e")
	// These names fall to several coordinators, and some need escaping.
	names := []string{"g1", "g2", "g3", "a/b c?", "<i>é%2F"}
	for _, name := range names {
		require.Equal(t, "a\n", one.Run("topic", "consume", "read", "--partition=0", "-n1", "--group="+name))
	}
	require.ElementsMatch(t, []string{"b", "c", "d", "e"}, outputLines(other.Run("topic", "consume", "read", "--group=g1")))
	for name, opts := range map[string][]kgo.Opt{"g2": nil, "g3": {kgo.ServerSideBalancer()}} {
		member := h.Client(t, cluster, append(opts, h.Eager(), kgo.ConsumerGroup(name), kgo.ConsumeTopics("read"), kgo.DisableAutoCommit(), kgo.ClientID("reader"))...)
		h.Poll(t, member, 4)
		one.Refuses(1, "has 1 member", "topic", "consume", "read", "--group="+name)
	}

	want := map[string]string{"g1": "classic 0 0", "g2": "classic 1 2", "g3": "consumer 1 2", names[3]: "classic 0 2", names[4]: "classic 0 2"}
	for _, broker := range cluster.Brokers {
		var list api.Groups
		apiGet(t, broker, api.Path("groups"), &list)
		got := map[string]string{}
		for _, g := range list.Groups {
			got[g.Name] = fmt.Sprint(g.Type, " ", g.Members, " ", *g.Lag)
			var detail api.GroupDetail
			apiGet(t, broker, api.Path("groups", g.Name), &detail)
			require.Equal(t, g, detail.Group)
			if g.Members > 0 {
				require.Equal(t, api.Member{ID: detail.Offsets[1].Member, ClientID: "reader", Host: "127.0.0.1", Partitions: 2}, detail.MemberList[0])
				require.Nil(t, detail.Offsets[1].Lag, "a partition without a commit")
			}
		}
		require.Equal(t, want, got)
		apiGet(t, broker, api.Path("groups")+"?limit=1&after=g1", &list)
		require.True(t, list.More)
		require.Equal(t, "g2", list.Groups[0].Name)
	}
	lags, err := h.Admin(t, cluster).Lag(h.Context(t), names[3])
	require.NoError(t, err)
	require.EqualValues(t, 2, lags[names[3]].Lag["read"][0].Lag, "as a Kafka client counts it")
	require.Regexp(t, `g2 +Stable +1 +2\n`, other.Run("topic", "describe", "read"))
	h.Eventually(t, "each group's lag to be exported once", func() error {
		m := cluster.Metrics()
		if lag, members := m.Sum("tarn_group_lag_records", "topic=read"), m.Sum("tarn_group_members"); lag != 8 || members != 2 {
			return fmt.Errorf("the lag is %v, with %v members", lag, members)
		}
		return nil
	})
}

func apiGet(t *testing.T, broker *h.Node, path string, into any) {
	t.Helper()
	body, err := h.Get(broker.URL() + path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(body, into))
}

func commandMistakes(t *testing.T, cluster *h.Cluster, cli, _ h.CLI) {
	cli.Refuses(2, "did you mean `tarn topic list`?", "topic", "lst")
	cli.Refuses(2, "takes TOPIC", "topic", "describe")
	cli.Refuses(2, "unknown flag", "status", "--servre")
	cli.Refuses(2, "expected NAME=VALUE", "topic", "create", "t", "retention.ms")
	cli.Refuses(2, "give a topic's settings as arguments", "topic", "create", "t", "--config", "retention.ms=1")
	cli.Refuses(2, "--user needs a password", "status", "--user=ada")
	cli.Refuses(1, `unknown setting "colour"`, "topic", "create", "t", "colour=red")
	for _, name := range []string{"a/b", "..", "a\x1b[2Jb", "a?b#c"} {
		cli.Refuses(1, "topic", "topic", "create", name)
		cli.Refuses(1, "topic", "topic", "consume", name)
	}
	cli.Refuses(1, "has no partition 9", "topic", "produce", "read", "--partition=9", "x")
	cli.Refuses(1, "expected start, end", "topic", "consume", "read", "--from=yesterday")
	cli.Refuses(1, "nothing listens at", "topic", "produce", "read", "x", "--server="+h.FreeAddr(t))
	cli.Refuses(1, "not its Kafka port", "status", "--server="+cluster.Broker(1).Addr)
	cli.Refuses(1, "is not a broker", "status", "--server="+cluster.WAL[0].URL())
	require.Contains(t, cli.Run("topic", "list", "--server= HTTP://"+cluster.Broker(1).HTTP+"/ui/ "), "read")
}

func badAPIRequests(t *testing.T, cluster *h.Cluster, _, _ h.CLI) {
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"POST /topics", `{"name": "t", "partition": 2}`, 400, `unknown field \"partition\"`},
		{"POST /topics", ``, 400, "no body"},
		{"POST /topics/read/records", `{"records": []}`, 400, "from 1 to 5000"},
		{"POST /topics/read/records", `{"records": [{"value": {"a": 1}}]}`, 400, "must be null, a string"},
		{"POST /topics/read/records", `{"records": [{"value": "a"}], "producer": {"id": 1}}`, 400, "as the last reply had it"},
		{"POST /topics/read/records", `{"records": [{"value": "` + strings.Repeat("x", 4<<20) + `"}]}`, 413, "past the limit"},
		{"POST /topics/__consumer_offsets/records", `{"records": [{"key": "a", "value": "b"}]}`, 400, "only coordinators"},
		{"POST /topics/read/records/", `{"records": [{"partition": 1, "value": "f"}]}`, 200, `{"partition":1,"offset":2}`},
		{"GET /topics/read/records?limit=5001", ``, 400, "from 1 to 5000"},
		{"GET /topics/read/records?from=7:0", ``, 400, "no partition 7"},
		{"PUT /groups/g1/offsets", `{"topic": "read", "offsets": "0:-1"}`, 400, "not PARTITION:OFFSET"},
		{"GET /groups/nobody", ``, 404, "there is no group"},
		{"GET /tables/read/clocks", ``, 404, "has no table"},
		{"GET /nothing", ``, 404, "the API has no GET"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		req, err := http.NewRequestWithContext(h.Context(t), method, cluster.URL()+api.Root+path, strings.NewReader(c.body))
		require.NoError(t, err)
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, resp.Body.Close())
		require.NoError(t, err)
		require.Equal(t, c.status, resp.StatusCode, "%s: %s", c.request, body)
		require.Contains(t, string(body), c.says, c.request)
	}
}
