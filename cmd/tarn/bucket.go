package main

import (
	"github.com/spf13/pflag"

	"github.com/tarn/tarn/objstore"
)

// bucketFlags adds the flags that say where the bucket is.
func bucketFlags(flags *pflag.FlagSet, cfg *objstore.Config) {
	flags.StringVar(&cfg.URL, "bucket", "", "where the data is: `s3://NAME/PREFIX` or file:///DIR")
	flags.StringVar(&cfg.Endpoint, "s3-endpoint", "", "the S3 service, as a `URL` or HOST:PORT (default: Amazon's)")
	flags.StringVar(&cfg.Region, "s3-region", "", "the bucket's region (default: $AWS_REGION, or what the service says)")
	flags.StringVar(&cfg.Credentials, "s3-credentials", "env", "where S3 credentials come from: env, file or iam")
	flags.StringVar(&cfg.Encryption, "s3-sse", "", "server-side encryption of new objects: AES256 or aws:kms (default: the bucket's own)")
	flags.StringVar(&cfg.EncryptionKey, "s3-sse-key", "", "`ID` of the key for aws:kms")
}
