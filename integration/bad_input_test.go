package integration

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestBadRequestsAreRefusedAndTheServerGoesOn(t *testing.T) {
	t.Parallel()
	dev := harness.Dev(t)
	harness.CreateTopic(t, dev, "bystander", 2, nil)
	harness.CreateTopic(t, dev, "target", 1, harness.Configs{"max.message.bytes": "2000"})
	bystander := harness.StartLoad(t, dev, "bystander", harness.LoadConfig{Rate: 100})

	t.Run("batches", func(t *testing.T) {
		// Versions that name topics, where later ones need their ids.
		client := harness.Client(t, dev, kgo.MaxVersions(kversion.V3_9_0()))
		produce := func(batch []byte) kmsg.ProduceResponseTopicPartition {
			req := kmsg.NewPtrProduceRequest()
			req.Topics = []kmsg.ProduceRequestTopic{{Topic: "target", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
			resp, err := req.RequestWith(harness.Context(t), client)
			require.NoError(t, err)
			return resp.Topics[0].Partitions[0]
		}
		flipped := harness.RawBatch(10, func(*kmsg.RecordBatch) {})
		flipped[len(flipped)-3] ^= 1
		for _, c := range []struct {
			name  string
			batch []byte
			want  *kerr.Error
		}{
			{"a flipped bit", flipped, kerr.CorruptMessage},
			{"too large", harness.RawBatch(3000, func(*kmsg.RecordBatch) {}), kerr.MessageTooLarge},
			{"a wrong count", harness.RawBatch(10, func(b *kmsg.RecordBatch) { b.NumRecords = 2 }), kerr.InvalidRecord},
			{"no batch", []byte{}, kerr.InvalidRecord},
		} {
			reply := produce(c.batch)
			require.Equal(t, c.want, kerr.ErrorForCode(reply.ErrorCode), c.name)
			require.EqualValues(t, -1, reply.BaseOffset, c.name)
		}
		reply := produce(harness.RawBatch(10, func(*kmsg.RecordBatch) {}))
		require.NoError(t, kerr.ErrorForCode(reply.ErrorCode))
		require.Zero(t, reply.BaseOffset, "a refused batch took an offset")
	})

	t.Run("frames", func(t *testing.T) {
		for name, bytes := range map[string][]byte{
			"an oversized request": {0x7f, 0xff, 0xff, 0xff},
			"a negative size":      {0xff, 0xff, 0xff, 0xff},
			"half a header":        {0, 0, 0, 2, 0, 3},
			"HTTP":                 []byte("GET / HTTP/1.1\r\n\r\n"),
			"an unknown API":       harness.RawFrame(9999, 0),
			"an unknown version":   harness.RawFrame(kmsg.Metadata, 999),
			"a truncated body":     harness.RawFrame(kmsg.Metadata, 1, 0x7f, 0xff, 0xff, 0xff),
			"too many topics":      harness.RawFrame(kmsg.Metadata, 1, append([]byte{0, 4, 0, 0}, make([]byte, 2<<18)...)...),
		} {
			conn, err := net.Dial("tcp", dev.Addr)
			require.NoError(t, err)
			require.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
			_, err = conn.Write(bytes)
			require.NoError(t, err)
			reply, err := io.ReadAll(conn)
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%s left the connection open", name)
			require.Empty(t, reply, name)
			require.NoError(t, conn.Close())
		}
		dev.WaitFor("past the limit RequestBytes")
		dev.WaitFor("past the limit RequestElements")
	})

	t.Run("settings", func(t *testing.T) {
		admin, ctx := harness.Admin(t, dev), harness.Context(t)
		for key, value := range map[string]string{
			"retention.ms":            "a week",
			"cleanup.policy":          "shred",
			"tarn.table.mode":         "parquet",
			"tarn.table.mood":         "raw",
			"tarn.table.freshness.ms": "10",
			"tarn.durability":         "none",
		} {
			created, err := admin.CreateTopic(ctx, 1, -1, map[string]*string{key: &value}, "refused")
			require.ErrorIs(t, err, kerr.InvalidConfig, key)
			require.Contains(t, created.ErrMessage, key)

			altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, "target")
			require.NoError(t, err)
			require.ErrorIs(t, altered[0].Err, kerr.InvalidConfig, key)
			require.Contains(t, altered[0].ErrMessage, key)
		}
		topics, err := admin.ListTopics(ctx)
		require.NoError(t, err)
		require.ElementsMatch(t, []string{"bystander", "target"}, topics.Names())
	})

	bystander.Progress()
	bystander.CheckTopic()
}

func TestDevThatCannotStartSaysWhyInOneLine(t *testing.T) {
	t.Parallel()
	first := harness.Dev(t)
	harness.CreateTopic(t, first, "bystander", 1, nil)
	bystander := harness.StartLoad(t, first, "bystander", harness.LoadConfig{Rate: 100})

	for flag, cause := range map[string]string{
		"--kafka-addr=" + first.Addr:  first.Addr,
		"--http-addr=" + first.HTTP:   first.HTTP,
		"--data-dir=" + first.DataDir: first.DataDir,
		"--memory=plenty":             "plenty",
		"--bucket=ftp://somewhere":    "ftp://somewhere",
	} {
		second := harness.NewDev(t, nil, flag)
		second.Launch()
		require.Positive(t, second.Wait(), flag)
		said := strings.TrimSpace(second.Log())
		require.Contains(t, said, cause)
		require.NotContains(t, said, "\n")
	}

	bystander.Progress()
	bystander.CheckTopic()
}
