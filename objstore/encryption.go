package objstore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
)

// encryption returns what every write asks of the service, or nil for the
// bucket's default. Keys that the client holds (SSE-C) are not offered, because
// every query engine would need them too.
func (c Config) encryption() (encrypt.ServerSide, error) {
	key := strings.TrimSpace(c.EncryptionKey)
	switch kind := strings.ToLower(strings.TrimSpace(c.Encryption)); {
	case kind == "" && key == "":
		return nil, nil
	case kind == "aws:kms" || kind == "kms" || kind == "sse-kms" || kind == "":
		return encrypt.NewSSEKMS(key, nil)
	case kind != "aes256" && kind != "s3" && kind != "sse-s3":
		return nil, fmt.Errorf("--s3-sse must be AES256 or aws:kms, not %.40q", c.Encryption)
	case key != "":
		return nil, errors.New("--s3-sse-key is for --s3-sse aws:kms")
	}
	return encrypt.NewSSE(), nil
}

// putOptions are those of every write. Only the headers are signed.
func (b *s3) putOptions() minio.PutObjectOptions {
	return minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: b.encryption}
}
