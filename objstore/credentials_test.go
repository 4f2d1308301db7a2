package objstore

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/internal/certs/certstest"
)

func TestACredentialsFileIsFollowedAndNeverQuoted(t *testing.T) {
	volume := certstest.NewVolume(t)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", volume.Path("credentials"))
	t.Setenv("AWS_PROFILE", "")
	profile := func(secret string) map[string]string {
		return map[string]string{"credentials": "[default]\naws_access_key_id = key\naws_secret_access_key " + secret}
	}
	synctest.Test(t, func(t *testing.T) {
		volume.Set(profile("hunter2"))
		_, err := credentialProvider("file")
		require.ErrorContains(t, err, "malformed")
		require.NotContains(t, err.Error(), "hunter2")

		volume.Set(profile("= first"))
		provider, err := credentialProvider("file")
		require.NoError(t, err)
		keys := credentials.New(provider)
		for _, step := range [][2]string{{"= second", "second"}, {"torn", "second"}, {"= third", "third"}} {
			volume.Set(profile(step[0]))
			time.Sleep(credentialsLifetime + time.Second)
			got, err := keys.GetWithContext(nil)
			require.NoError(t, err)
			require.Equal(t, step[1], got.SecretAccessKey)
		}
	})
}
