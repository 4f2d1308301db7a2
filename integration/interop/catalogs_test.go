//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

func gone(tarn h.Tarn, table string) error {
	if _, err := h.LoadTable(tarn, table); err == nil || !strings.Contains(err.Error(), "404") {
		return fmt.Errorf("%s is still there: %v", table, err)
	}
	return nil
}

// unreliable applies every third change and then answers 503, and answers so in place of every fifth.
func unreliable(changes func(*http.Request) bool) h.Fault {
	var count atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		n := int64(1)
		if changes(r) {
			n = count.Add(1)
		}
		switch {
		case n%3 == 0:
			next.ServeHTTP(httptest.NewRecorder(), r)
		case n%5 != 0:
			next.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// liveAndDie takes a table through its life in an outside catalog: lost
// replies, a dead worker, an outage, and being dropped with its topic.
func liveAndDie(t *testing.T, tarn *h.Node, view h.Tarn, network *h.HTTPProxy, fault h.Fault, beforeDrop func(rows int)) {
	network.Inject(fault)
	h.CreateTopic(t, tarn, "events", 2, h.RawTable().With("tarn.table.hot.ms", "0").With("tarn.table.drop.with.topic", "true"))
	load := h.StartLoad(t, tarn, "events", h.LoadConfig{Rate: 200})
	catchUp := func() {
		load.Progress()
		h.WaitRows(t, view, "tarn.events", len(load.Acks()))
	}
	catchUp()
	tarn.Kill()
	tarn.Start()
	catchUp()
	network.Down()
	tarn.WaitFor("call " + network.URL)
	load.Progress()
	network.Inject(fault)
	load.CheckTable(view, "tarn.events")
	load.CheckTopic()
	beforeDrop(len(load.Acks()))

	_, err := h.Admin(t, tarn).DeleteTopic(h.Context(t), "events")
	require.NoError(t, err)
	h.Eventually(t, "the table to go with its topic", func() error {
		return errors.Join(gone(view, "tarn.events"), h.AtMost(len(tarn.Bucket().Objects("tables/tarn/events-")), 0))
	})
}

// recorder keeps requests, for AWS's own library to check their signatures.
type recorder struct {
	mu    sync.Mutex
	calls []map[string]any
}

func (c *recorder) note(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, map[string]any{"Method": r.Method, "URL": "http://" + r.Host + r.RequestURI, "Header": r.Header.Clone(), "Body": body})
}

func (c *recorder) check(t *testing.T, service string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls, err := json.Marshal(c.calls)
	require.NoError(t, err)
	script := withBoto(t, h.Script(t, "testdata/check_signatures.py"), service)
	script.Stdin = bytes.NewReader(calls)
	require.Equal(t, fmt.Sprint(len(c.calls)), strings.TrimSpace(h.Run(t, script)))
}

func withBoto(t *testing.T, args ...string) h.Command {
	return h.Command{Path: h.Peer(t, "moto", "bin", "python"), Args: args, Env: []string{"AWS_DEFAULT_REGION=" + h.Region}}
}

func TestIcebergsOwnRESTCatalog(t *testing.T) {
	t.Parallel()
	lake, addr := h.MinIO(t), h.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	h.Serve(t, "Iceberg's REST catalog", h.Java(t, []string{"iceberg"}, h.Script(t, "testdata/RestCatalog.java"), port, lake.URL), func() error {
		_, err := h.Get("http://" + addr + "/v1/config")
		return err
	})
	direct := h.NewHTTPProxy(t, "http://"+addr)
	direct.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		http.StripPrefix("/iceberg", next).ServeHTTP(w, r)
	})

	t.Run("in Tarn's bucket, with OAuth2", func(t *testing.T) {
		t.Parallel()
		const secret = "the-clients-secret"
		file, network := filepath.Join(t.TempDir(), "secret"), h.NewHTTPProxy(t, "http://"+addr)
		require.NoError(t, os.WriteFile(file, []byte(secret+"\n"), 0o600))
		tarn := h.Dev(t, "--catalog="+network.URL, "--catalog-client-id=tarn", "--catalog-client-secret-file="+file, "--gc-grace=1s")
		view := h.Through(tarn, direct.URL, tarn.Bucket())

		h.CreateTopic(t, tarn, "typed", 1, h.RawTable().With("tarn.table.mode", "json").With("tarn.table.name", "shop.typed").
			With("tarn.table.partition.by", "kind").With("tarn.table.hot.ms", "0"))
		for i, value := range []string{`{"n":1}`, `{"n":2,"kind":"new"}`} {
			h.Produce(t, tarn, []*kgo.Record{{Topic: "typed", Value: []byte(value)}, {Topic: "typed", Value: []byte("not JSON")}})
			h.WaitRows(t, view, "shop.typed", i+1)
		}
		require.Equal(t, "new", h.ReadTable(t, view, "shop.typed")[1].Columns["kind"])
		require.Len(t, h.WaitRows(t, view, "shop.typed_dlq", 2), 2)

		fault := unreliable(func(r *http.Request) bool { return r.Method != http.MethodGet })
		liveAndDie(t, tarn, view, network, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			// The server gives out tokens, but checks neither them nor the secret.
			if user, password, _ := r.BasicAuth(); r.URL.Path == "/v1/oauth/tokens" && user == "tarn" && password == secret {
				next.ServeHTTP(w, r)
			} else if strings.HasPrefix(r.Header.Get("Authorization"), "Bearer client-credentials-token:") {
				fault(w, r, next)
			} else {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}, func(int) {
			h.Eventually(t, "the stream to be stored once", func() error { return h.AtMost(len(tarn.Bucket().Objects("segments/")), 0) })
		})
		require.NotContains(t, tarn.Log(), secret)
	})

	t.Run("elsewhere, with SigV4 and vended keys", func(t *testing.T) {
		t.Parallel()
		testVendedKeys(t, "http://"+addr, direct.URL, lake)
	})
}

// testVendedKeys puts a gateway before the catalog that acts as hosted ones do: it has a
// prefix, takes no location, and vends keys from MinIO's STS that open only the table's folder.
func testVendedKeys(t *testing.T, catalog, direct string, lake *h.Bucket) {
	const prefix, folder = "arn%3Aaws%3As3tables%3Aus-east-1%3A1%3Abucket%2Flake", "data/far/away/"
	sts, err := credentials.NewSTSAssumeRole(lake.Endpoint, credentials.STSAssumeRoleOptions{
		AccessKey: h.AccessKey, SecretKey: h.SecretKey, Policy: `{"Version":"2012-10-17","Statement":[
			{"Effect":"Allow","Action":["s3:GetObject","s3:PutObject","s3:DeleteObject"],"Resource":["arn:aws:s3:::tarn/` + folder + `*"]},
			{"Effect":"Allow","Action":["s3:ListBucket"],"Resource":["arn:aws:s3:::tarn"],"Condition":{"StringLike":{"s3:prefix":["` + folder + `*"]}}}]}`,
	})
	require.NoError(t, err)
	var signed recorder
	var vended atomic.Int64
	gateway := h.NewHTTPProxy(t, catalog)
	gateway.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		signed.note(r)
		body, _ := io.ReadAll(r.Body)
		path, prefixed := strings.CutPrefix(r.URL.EscapedPath(), "/v1/"+prefix)
		r.Body, r.URL.Path, r.URL.RawPath = io.NopCloser(bytes.NewReader(body)), "/v1"+path, ""
		switch {
		case !prefixed:
			_, _ = io.WriteString(w, `{"defaults":{},"overrides":{"prefix":"`+prefix+`"}}`)
		case strings.HasSuffix(path, "/tables") && bytes.Contains(body, []byte(`"location"`)):
			http.Error(w, `{"error":{"type":"ForbiddenException","message":"not an allowed location"}}`, http.StatusForbidden)
		case r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials":
			vended.Add(1)
			sts.Expire()
			keys, _ := sts.GetWithContext(nil) // without them, the table stays empty
			_ = json.NewEncoder(w).Encode(map[string]any{"storage-credentials": []any{map[string]any{"prefix": "s3://tarn/" + folder, "config": map[string]string{
				"s3.access-key-id": keys.AccessKeyID, "s3.secret-access-key": keys.SecretAccessKey, "s3.session-token": keys.SessionToken,
				"s3.endpoint": lake.Endpoint, "s3.session-token-expires-at-ms": fmt.Sprint(time.Now().Add(2 * time.Second).UnixMilli()),
			}}}})
		default:
			next.ServeHTTP(w, r)
		}
	})
	// Tarn's own keys lead nowhere.
	tarn := h.DevOn(t, h.FolderBucket(t), "--s3-endpoint=http://"+h.FreeAddr(t), "--gc-grace=1s",
		"--catalog="+gateway.URL, "--catalog-sigv4=s3tables", "--catalog-warehouse=arn:aws:s3tables:us-east-1:1:bucket/lake")
	view := h.Through(tarn, direct, lake)
	h.CreateTopic(t, tarn, "away", 2, h.RawTable().With("tarn.table.name", "far.away").With("tarn.table.hot.ms", "0").With("tarn.table.drop.with.topic", "true"))
	load := h.StartLoad(t, tarn, "away", h.LoadConfig{Rate: 200})
	h.Eventually(t, "the keys to be renewed", func() error { return h.AtLeast(vended.Load(), 3) })
	load.CheckTable(view, "far.away")
	load.CheckTopic()

	configs, err := h.Admin(t, tarn).DescribeTopicConfigs(h.Context(t), "away")
	require.NoError(t, err)
	var storage string
	for _, config := range configs[0].Configs {
		if config.Key == "tarn.table.storage" {
			storage = config.MaybeValue()
		}
	}
	require.Equal(t, "copy", storage)
	h.Eventually(t, "the collector to take the rounds' records", func() error { return h.AtMost(len(tarn.Bucket().Objects("tables/")), 0) })
	_, err = h.Admin(t, tarn).DeleteTopic(h.Context(t), "away")
	require.NoError(t, err)
	h.Eventually(t, "the table to go with its topic", func() error {
		return errors.Join(gone(view, "far.away"), h.AtMost(len(lake.Objects("far/")), 0))
	})
	signed.check(t, "s3tables")
}

func TestGlue(t *testing.T) {
	t.Parallel()
	addr := h.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	moto := "http://" + addr
	h.Serve(t, "moto", withBoto(t, "-m", "moto.server", "-H", "127.0.0.1", "-p", port), func() error {
		_, err := h.Get(moto + "/moto-api/")
		return err
	})
	network := h.NewHTTPProxy(t, moto)
	tarn := h.Dev(t, "--catalog=glue", "--catalog-endpoint="+network.URL, "--gc-grace=1s")

	// The harness reads tables through REST, so this answers for Glue in that form.
	asREST := h.NewHTTPProxy(t, moto)
	asREST.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		ask := httptest.NewRequestWithContext(r.Context(), http.MethodPost, "/", strings.NewReader(`{"DatabaseName":"tarn","Name":"events"}`))
		ask.Header = http.Header{
			"X-Amz-Target": {"AWSGlue.GetTable"}, "Content-Type": {"application/x-amz-json-1.1"},
			"Authorization": {"AWS4-HMAC-SHA256 Credential=" + h.AccessKey + "/20000101/" + h.Region + "/glue/aws4_request"},
		}
		reply := httptest.NewRecorder()
		next.ServeHTTP(reply, ask)
		var got struct {
			Table struct{ Parameters map[string]string }
		}
		if strings.Contains(reply.Body.String(), "EntityNotFoundException") || json.Unmarshal(reply.Body.Bytes(), &got) != nil {
			http.NotFound(w, r)
			return
		}
		file := got.Table.Parameters["metadata_location"]
		metadata, _ := tarn.Bucket().Read(file) // the harness reports a reply without it
		_, _ = fmt.Fprintf(w, `{"metadata-location":%q,"metadata":%s}`, file, metadata)
	})

	var signed recorder
	fault := unreliable(func(r *http.Request) bool { return r.Header.Get("X-Amz-Target") != "AWSGlue.GetTable" })
	liveAndDie(t, tarn, h.Through(tarn, asREST.URL, tarn.Bucket()), network, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		signed.note(r)
		fault(w, r, next)
	}, func(rows int) {
		require.Equal(t, fmt.Sprint(rows), strings.TrimSpace(h.Run(t, withBoto(t, h.Script(t, "testdata/read_glue.py"), moto, "tarn.events"))))
	})
	signed.check(t, "glue")
}

func TestPyIcebergKeepsItsOwnTablesInTheBuiltInCatalog(t *testing.T) {
	t.Parallel()
	tarn := h.Dev(t, "--gc-grace=0s")
	h.CreateTopic(t, tarn, "events", 1, h.RawTable())
	load := h.StartLoad(t, tarn, "events", h.LoadConfig{Rate: 100})
	h.WaitRows(t, tarn, "tarn.events", 1)
	h.Run(t, h.Python(t, "testdata/own_tables.py", h.CatalogURL(tarn)))

	theirs := slices.Sorted(maps.Keys(tarn.Bucket().Objects("warehouse/")))
	require.NotEmpty(t, theirs)
	require.Empty(t, tarn.Bucket().Objects("warehouse/lab/staged"))
	load.Progress()
	load.CheckTable(tarn, "tarn.events")
	h.Eventually(t, "the collector to run", func() error { return h.AtLeast(tarn.Metrics().Sum("tarn_table_collected_files_total"), 1) })
	require.Equal(t, theirs, slices.Sorted(maps.Keys(tarn.Bucket().Objects("warehouse/"))))
}
