package catalog

import (
	"cmp"
	"os"
	"strings"

	"github.com/tarn/tarn/objstore"
)

// ClientConfig returns what Iceberg's clients need, beside their own
// credentials, to read the bucket at bucketURL.
func ClientConfig(bucketURL string, access objstore.Config) map[string]string {
	config := map[string]string{}
	if !strings.HasPrefix(bucketURL, "s3://") {
		return config
	}
	region := cmp.Or(access.Region, os.Getenv("AWS_REGION"))
	if endpoint := access.EndpointURL(); endpoint != "" {
		config["s3.endpoint"], config["s3.path-style-access"] = endpoint, "true"
		// With no region at all, clients ask Amazon for one.
		region = cmp.Or(region, "us-east-1")
	}
	if region != "" {
		config["s3.region"], config["client.region"] = region, region
	}
	return config
}
