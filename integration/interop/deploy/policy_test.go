//go:build interop

package deploy

import (
	"os"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

// MinIO speaks IAM's policy language, and here holds a session to the example's.
func TestExamplePolicyIsEnoughForTarn(t *testing.T) {
	t.Parallel()
	bucket := harness.MinIO(t)
	policy, err := os.ReadFile(chartFile(t, "examples", "eks-policy.json"))
	require.NoError(t, err)
	place := strings.TrimPrefix(bucket.URL, "s3://")
	name, _, _ := strings.Cut(place, "/")
	role, err := credentials.NewSTSAssumeRole(bucket.Endpoint, credentials.STSAssumeRoleOptions{
		AccessKey: harness.AccessKey, SecretKey: harness.SecretKey, Location: harness.Region,
		Policy: strings.NewReplacer(":streams/tarn/", ":"+place+"/", `:streams"`, ":"+name+`"`).Replace(string(policy)),
	})
	require.NoError(t, err)
	keys, err := role.GetWithContext(nil)
	require.NoError(t, err)
	env := []string{"AWS_ACCESS_KEY_ID=" + keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + keys.SecretAccessKey, "AWS_SESSION_TOKEN=" + keys.SessionToken}

	tarn := harness.NewDev(t, bucket, "--gc-grace=1s")
	tarn.Env = env
	tarn.Start()
	harness.CreateTopic(t, tarn, "events", 1, harness.RawTable().With("tarn.table.hot.ms", "0"))
	load := harness.StartLoad(t, tarn, "events", harness.LoadConfig{Rate: 20})
	for _, op := range []string{"put", "get", "list", "delete"} {
		harness.Eventually(t, "a "+op, func() error { return harness.AtLeast(tarn.Metrics().Sum("tarn_bucket_requests_total", "op="+op), 1) })
	}
	load.CheckTable(tarn, "tarn.events")
	require.Zero(t, tarn.Metrics().Sum("tarn_bucket_errors_total"))

	beside := harness.NewDev(t, bucket, "--bucket=s3://"+name+"/beside")
	beside.Env = env
	beside.Launch()
	beside.WaitFor("Access Denied")
}
