package reload_test

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tarn/tarn/internal/certs"
	"github.com/tarn/tarn/internal/certs/certstest"
	"github.com/tarn/tarn/internal/reload"
)

func TestASecretFollowsItsFileAndOutlivesABadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		volume := certstest.NewVolume(t)
		_, err := reload.Secret(zap.New(core), volume.Path("password"))
		require.ErrorIs(t, err, os.ErrNotExist)

		volume.Set(map[string]string{"password": "\ufeffone two\r\n"})
		secret, err := reload.Secret(zap.New(core), volume.Path("password"))
		require.NoError(t, err)
		require.Equal(t, "one two", secret())

		for _, step := range []struct {
			files map[string]string
			want  string
		}{
			{map[string]string{"password": "three"}, "three"},
			{map[string]string{"password": "\n"}, "three"},
			{nil, "three"},
			{nil, "three"},
			{map[string]string{"password": "four"}, "four"},
		} {
			volume.Set(step.files)
			time.Sleep(time.Second)
			require.Equal(t, step.want, secret())
		}
		require.Equal(t, 2, logs.Len(), "each trouble is reported once")
	})
}

func TestACertificateWaitsForItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca, volume := certstest.NewAuthority(t), certstest.NewVolume(t)
		old, fresh := ca.Issue("old"), ca.Issue("fresh")
		source := certstest.Source(t, volume.SetTLS(old))
		after := func(files certs.Files) string {
			volume.SetTLS(files)
			time.Sleep(time.Second)
			return source().Certificates[0].Leaf.Subject.CommonName
		}
		require.Equal(t, "old", after(certs.Files{Cert: fresh.Cert, Key: old.Key, CA: ca.File}))
		require.Equal(t, "fresh", after(fresh))
	})
}

func TestAKeyInPlaceOfItsFileIsNotQuoted(t *testing.T) {
	_, err := reload.Secret(zap.NewNop(), "-----BEGIN PRIVATE KEY-----\nMIGH")
	require.EqualError(t, err, "expected the name of a file, and got PEM text")
}
