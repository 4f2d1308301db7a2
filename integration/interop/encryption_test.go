//go:build interop

package interop

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/objstore"
)

func TestEveryObjectIsEncryptedAsAsked(t *testing.T) {
	bucket := h.MinIO(t)
	bucket.Server.Env = append(bucket.Server.Env, "MINIO_KMS_SECRET_KEY=streams:"+base64.StdEncoding.EncodeToString(make([]byte, 32)))
	bucket.Server.Restart()
	s3, err := minio.New(strings.TrimPrefix(bucket.Endpoint, "http://"), &minio.Options{Creds: credentials.NewStaticV4(h.AccessKey, h.SecretKey, ""), Region: h.Region})
	require.NoError(t, err)
	name, prefix, _ := strings.Cut(strings.TrimPrefix(bucket.URL, "s3://"), "/")
	encryptionOf := func(object string) string {
		info, err := s3.StatObject(h.Context(t), name, prefix+"/"+object, minio.StatObjectOptions{})
		require.NoError(t, err)
		return info.Metadata.Get("X-Amz-Server-Side-Encryption")
	}

	dev := h.DevOn(t, bucket, "--s3-sse=aws:kms", "--s3-sse-key=streams")
	h.CreateTopic(t, dev, "events", 1, h.RawTable())
	load := h.StartLoad(t, dev, "events", h.LoadConfig{})
	load.Progress()
	load.CheckTable(dev, "tarn.events")
	dev.Stop()
	require.NotEmpty(t, bucket.Objects("segments/"))
	for object := range bucket.Objects("") {
		require.Equal(t, "aws:kms", encryptionOf(object), object)
	}

	t.Setenv("AWS_ACCESS_KEY_ID", h.AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", h.SecretKey)
	t.Setenv("AWS_SESSION_TOKEN", "")
	b, err := objstore.Open(t.Context(), objstore.Config{URL: bucket.URL, Endpoint: bucket.Endpoint, Encryption: " aes256 "})
	require.NoError(t, err)
	require.NoError(t, b.Put(h.Context(t), "in-parts", make([]byte, limits.SinglePut+1)))
	require.Equal(t, "AES256", encryptionOf("in-parts"))
}
