package harness

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// The static S3 credentials. Every process gets them in its environment.
const (
	AccessKey = "tarn-test"
	SecretKey = "tarn-test-secret"
	Region    = "us-east-1"
)

const s3Bucket, s3Prefix = "tarn", "data/"

// Bucket is a place for Tarn's objects, which a test can look into without
// going through Tarn's own code.
type Bucket struct {
	URL      string   // for --bucket
	Endpoint string   // for --s3-endpoint; empty for a folder
	Dir      string   // the folder; empty for S3
	Server   *Process // MinIO; nil for a folder

	t  testing.TB
	s3 *minio.Client
}

// FolderBucket is a new, empty folder.
func FolderBucket(t testing.TB) *Bucket { return folderBucket(t, t.TempDir()) }

func folderBucket(t testing.TB, dir string) *Bucket {
	return &Bucket{URL: "file://" + dir, Dir: dir, t: t}
}

// MinIO is a new, empty bucket on a MinIO server of its own. It needs the
// peer "minio".
func MinIO(t testing.TB) *Bucket {
	t.Helper()
	addr := FreeAddr(t)
	b := &Bucket{URL: "s3://" + s3Bucket + "/" + strings.TrimSuffix(s3Prefix, "/"), Endpoint: "http://" + addr, t: t}
	b.Server = Serve(t, "MinIO", Command{
		Path: Peer(t, "minio", "bin", "minio"),
		Args: []string{"server", "--quiet", "--address", addr, "--certs-dir", t.TempDir(), t.TempDir()},
		Env: []string{
			"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		},
	}, func() error {
		_, err := Get(b.Endpoint + "/minio/health/cluster")
		return err
	})

	var err error
	b.s3, err = minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: Region})
	require.NoError(t, err)
	require.NoError(t, b.s3.MakeBucket(Context(t), s3Bucket, minio.MakeBucketOptions{}))
	return b
}

// Proxied returns the same S3 bucket behind a fault proxy. The test's own
// looks into it still go straight to the server.
func (b *Bucket) Proxied() (*Bucket, *HTTPProxy) {
	b.t.Helper()
	proxy := NewHTTPProxy(b.t, b.Endpoint)
	behind := *b
	behind.Endpoint = proxy.URL
	return &behind, proxy
}

// Flags point a tarn process at the bucket.
func (b *Bucket) Flags() []string {
	if b.s3 == nil {
		return []string{"--bucket=" + b.URL}
	}
	return []string{"--bucket=" + b.URL, "--s3-endpoint=" + b.Endpoint, "--s3-credentials=env"}
}

// Objects gives the size of each object whose name starts with prefix.
func (b *Bucket) Objects(prefix string) map[string]int64 {
	b.t.Helper()
	sizes := map[string]int64{}
	if b.s3 != nil {
		for o := range b.s3.ListObjects(b.t.Context(), s3Bucket, minio.ListObjectsOptions{Prefix: s3Prefix + prefix, Recursive: true}) {
			require.NoError(b.t, o.Err)
			sizes[strings.TrimPrefix(o.Key, s3Prefix)] = o.Size
		}
		return sizes
	}
	require.NoError(b.t, fs.WalkDir(os.DirFS(b.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(name, prefix) {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				sizes[name] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // deleted under the walk
			return nil
		}
		return err
	}))
	return sizes
}

// Bytes is the total size of the objects whose names start with prefix.
func (b *Bucket) Bytes(prefix string) int64 {
	b.t.Helper()
	var total int64
	for _, size := range b.Objects(prefix) {
		total += size
	}
	return total
}

// Read returns an object, given its name or its whole URL.
func (b *Bucket) Read(name string) ([]byte, error) {
	name = strings.TrimPrefix(name, b.URL+"/")
	if b.s3 == nil {
		return os.ReadFile(filepath.Join(b.Dir, name))
	}
	object, err := b.s3.GetObject(b.t.Context(), s3Bucket, s3Prefix+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}
