package outside

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarn/tarn/internal/ids"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
	"github.com/tarn/tarn/tabletopic/internal/catalog"
	"github.com/tarn/tarn/tabletopic/internal/layout"
)

// storage finds the way to each table's files.
type storage struct {
	own     objstore.Bucket
	s3      objstore.Config
	service service
	lent    *lru.Cache[[2]string, *lentBucket] // by table name and location
}

func newStorage(own objstore.Bucket, s3 objstore.Config, service service) *storage {
	lent, _ := lru.New[[2]string, *lentBucket](limits.VendedTables) // fails only for a size below 1
	return &storage{own: own, s3: s3, service: service, lent: lent}
}

// locate says where Tarn's files of a table go. A table that no topic made gets no place.
func (s *storage) locate(name string, v version) (*catalog.Table, error) {
	t := &catalog.Table{Name: name, MetadataURL: v.url, Metadata: v.meta}
	topic, err := ids.ParseTopic(t.Properties()[catalog.TopicProperty])
	if err != nil {
		return t, nil
	}
	location := strings.TrimRight(layout.Canonical(t.Location()), "/")
	folder, outsideErr := layout.NameOf(s.own, location+"/")
	folder = strings.TrimSuffix(folder, "/")
	switch scheme, rest, _ := strings.Cut(location, "://"); {
	case outsideErr == nil:
		if t.Bucket, t.Dir = s.own, layout.TableDir(name, topic); folder == string(t.Dir) {
			return t, nil
		}
	case scheme == "s3":
		var bucket string
		bucket, folder, _ = strings.Cut(rest, "/")
		t.Bucket, t.Elsewhere = s.lend(name, location, bucket), true
	case scheme == "file" && strings.HasPrefix(s.own.URL(), "file:"):
		// A broker on S3 has no disk for tables, and lets no catalog name a place on the one it has.
		if t.Bucket, err = objstore.Open(context.Background(), objstore.Config{URL: "file://" + path.Dir(rest)}); err != nil {
			return nil, fmt.Errorf("table %s: %w", name, err)
		}
		folder, t.Elsewhere = path.Base(rest), true
	default:
		return nil, fmt.Errorf("the catalog has placed table %s at %s, and Tarn writes only to S3: give the catalog a warehouse there, and drop the table", name, location)
	}
	if folder != "" && !fs.ValidPath(folder) {
		return nil, fmt.Errorf("the catalog has placed table %s at %q, which is no plain path", name, location)
	}
	t.Dir = layout.Within(folder, topic)
	return t, nil
}

func (s *storage) lend(name, location, bucket string) *lentBucket {
	key := [2]string{name, location}
	if b, ok := s.lent.Get(key); ok {
		return b
	}
	b := &lentBucket{url: "s3://" + bucket}
	b.current.fetch = func(ctx context.Context) (objstore.Bucket, time.Time, error) {
		vended, err := s.service.vend(ctx, name, location)
		if err != nil {
			return nil, time.Time{}, fmt.Errorf("ask for the keys to table %s: %w", name, err)
		}
		return s.open(bucket, vended)
	}
	s.lent.Add(key, b)
	return b
}

// open uses the vended keys, or Tarn's own if there are none. Those never go
// to an endpoint that the catalog has named.
func (s *storage) open(bucket string, vended map[string]string) (b objstore.Bucket, expires time.Time, err error) {
	keys := &objstore.Keys{ID: vended["s3.access-key-id"], Secret: vended["s3.secret-access-key"], SessionToken: vended["s3.session-token"]}
	cfg := s.s3
	cfg.Region = cmp.Or(vended["s3.region"], vended["client.region"], cfg.Region)
	if keys.ID == "" || keys.Secret == "" {
		if b, err = objstore.OpenForeign(bucket, cfg, nil); err != nil {
			err = fmt.Errorf("the catalog vends no keys, so Tarn needs its own: %w", err)
		}
		return b, expires, err
	}
	cfg.Endpoint = cmp.Or(vended["s3.endpoint"], cfg.Endpoint)
	// The keys would not open Tarn's own KMS key.
	if cfg.Encryption, cfg.EncryptionKey = vended["s3.sse.type"], vended["s3.sse.key"]; cfg.Encryption == "none" {
		cfg.Encryption, cfg.EncryptionKey = "", ""
	}
	if ms, err := strconv.ParseInt(vended["s3.session-token-expires-at-ms"], 10, 64); err == nil {
		expires = time.UnixMilli(ms)
	}
	b, err = objstore.OpenForeign(bucket, cfg, keys)
	return b, expires, err
}

// lentBucket is an S3 bucket whose keys are renewed between calls.
type lentBucket struct {
	url     string
	current cached[objstore.Bucket]
}

func (b *lentBucket) open(ctx context.Context) (objstore.Bucket, error) { return b.current.get(ctx) }

func (b *lentBucket) use(ctx context.Context, call func(objstore.Bucket) error) error {
	bucket, err := b.open(ctx)
	if err != nil {
		return err
	}
	if err = call(bucket); objstore.RefusedKeys(err) {
		b.current.forget()
	}
	return err
}

func (b *lentBucket) URL() string { return b.url }

func (b *lentBucket) Put(ctx context.Context, name string, parts ...[]byte) error {
	return b.use(ctx, func(to objstore.Bucket) error { return to.Put(ctx, name, parts...) })
}

func (b *lentBucket) Upload(ctx context.Context, name string, body io.Reader) error {
	return b.use(ctx, func(to objstore.Bucket) error { return to.Upload(ctx, name, body) })
}

func (b *lentBucket) Get(ctx context.Context, name string, pos, length int64) (data []byte, err error) {
	err = b.use(ctx, func(from objstore.Bucket) error {
		data, err = from.Get(ctx, name, pos, length)
		return err
	})
	return data, err
}

func (b *lentBucket) List(ctx context.Context, prefix string, fn func(objstore.Info) error) error {
	return b.use(ctx, func(in objstore.Bucket) error { return in.List(ctx, prefix, fn) })
}

func (b *lentBucket) Delete(ctx context.Context, name string) error {
	return b.use(ctx, func(from objstore.Bucket) error { return from.Delete(ctx, name) })
}

func (b *lentBucket) AbortUploads(ctx context.Context, prefix string, abandoned func(name string) bool) error {
	return b.use(ctx, func(in objstore.Bucket) error { return in.AbortUploads(ctx, prefix, abandoned) })
}
