package objstore

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tarn/tarn/internal/limits"
)

// Keys are AWS credentials.
type Keys struct{ ID, Secret, SessionToken string }

// Keys returns what gives the keys from c.Credentials as they are now, for
// signing calls to other AWS services.
func (c Config) Keys() (func() (Keys, error), error) {
	provider, err := c.provider()
	if err != nil {
		return nil, err
	}
	source := credentials.New(provider)
	client := &credentials.CredContext{Client: &http.Client{Timeout: limits.BucketCall}}
	return func() (Keys, error) {
		v, err := source.GetWithContext(client)
		return Keys{ID: v.AccessKeyID, Secret: v.SecretAccessKey, SessionToken: v.SessionToken}, err
	}, nil
}

func (c Config) provider() (credentials.Provider, error) {
	return credentialProvider(cmp.Or(strings.ToLower(strings.TrimSpace(c.Credentials)), "env"))
}

// foreignTransport is shared, because such buckets are opened afresh with each new set of keys.
var foreignTransport = sync.OnceValues(func() (*http.Transport, error) { return minio.DefaultTransport(true) })

// OpenForeign returns a whole S3 bucket that is not the cluster's, at c's
// endpoint and region and with its encryption, with the keys or else with c's
// credentials. It makes no call, since the keys may open only one folder.
func OpenForeign(name string, c Config, keys *Keys) (Bucket, error) {
	encryption, encryptionErr := c.encryption()
	b := &s3{name: name, encryption: encryption, patience: limits.BucketCall}
	host, secure, endpointErr := parseEndpoint(c.Endpoint)
	transport, transportErr := foreignTransport()
	var provider credentials.Provider
	var err error
	if keys == nil {
		provider, err = c.provider()
	} else {
		provider = &credentials.Static{Value: credentials.Value{
			AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.SessionToken, SignerType: credentials.SignatureV4,
		}}
	}
	if err = cmp.Or(s3utils.CheckValidBucketName(name), encryptionErr, endpointErr, transportErr, err); err == nil {
		b.core, err = minio.NewCore(host, &minio.Options{
			Creds: credentials.New(provider), Secure: secure, Transport: transport, MaxRetries: 5,
			Region: cmp.Or(strings.TrimSpace(c.Region), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", b.URL(), err)
	}
	return foreign{b}, nil
}

// RefusedKeys reports whether an S3 service has refused a call's credentials.
func RefusedKeys(err error) bool { return refusesCredentials(errorCode(err)) }

type foreign struct{ *s3 }

// AbortUploads leaves uploads to the bucket's owner if the keys do not reach that far.
func (f foreign) AbortUploads(ctx context.Context, prefix string, abandoned func(name string) bool) error {
	if err := f.s3.AbortUploads(ctx, prefix, abandoned); errorCode(err) != minio.AccessDenied {
		return err
	}
	return nil
}
