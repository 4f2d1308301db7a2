//go:build interop

package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

func TestTextGoesInAsRecordsAndComesOutAsRows(t *testing.T) {
	t.Parallel()
	text := goSources(t)
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")

	// Each sends the text to a topic, and returns what a group reads from it.
	roundTrips := map[string]func(t *testing.T, dev *harness.Node, topic string) []string{
		"console": func(t *testing.T, dev *harness.Node, topic string) []string {
			producer := harness.KafkaTool(t, dev, "ConsoleProducer", "--topic", topic)
			producer.Stdin = strings.NewReader(text)
			harness.Run(t, producer)
			read := harness.Run(t, harness.KafkaTool(t, dev, "consumer.ConsoleConsumer",
				"--topic", topic, "--group", topic, "--from-beginning", "--max-messages", strconv.Itoa(len(lines))))
			return strings.Split(strings.TrimSuffix(read, "\n"), "\n")
		},
	}
	for _, d := range []driver{librdkafkaDriver, franzDriver} {
		roundTrips[d.name] = func(t *testing.T, dev *harness.Node, topic string) []string {
			d.produce(t, dev, topic, text)
			member := d.start(t, dev, topic, "consume")
			member.Eventually("read the text", func() error { return harness.AtLeast(len(member.printed("record")), len(lines)) })
			return member.printed("record")
		}
	}

	for store, start := range map[string]func(t *testing.T) *harness.Node{
		"folder": func(t *testing.T) *harness.Node { return harness.Dev(t) },
		"minio":  func(t *testing.T) *harness.Node { return harness.DevOn(t, harness.MinIO(t)) },
	} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			dev := start(t)
			for client, roundTrip := range roundTrips {
				t.Run(client, func(t *testing.T) {
					topic := strings.ReplaceAll(client, "-", "_")
					harness.CreateTopic(t, dev, topic, 1, harness.RawTable())
					requireLines(t, lines, roundTrip(t, dev, topic))
					harness.WaitRows(t, dev, "tarn."+topic, len(lines))
					requireLines(t, lines, pyicebergValues(t, dev, "tarn."+topic))
				})
			}
		})
	}
}

// goSources is a real text, with empty lines, tabs and more than ASCII.
func goSources(t *testing.T) string {
	var text strings.Builder
	for _, pattern := range []string{"broker/*.go", "integration/*.go", "internal/*/*.go"} {
		files, err := filepath.Glob(filepath.Join(harness.Root(t), pattern))
		require.NoError(t, err)
		require.NotEmpty(t, files, pattern)
		for _, file := range files {
			source, err := os.ReadFile(file)
			require.NoError(t, err)
			text.Write(source)
		}
	}
	return text.String()
}

// pyicebergValues reads the column "value" of a table, in offset order.
func pyicebergValues(t *testing.T, tarn harness.Tarn, table string) []string {
	t.Helper()
	var values []string
	out := harness.Run(t, harness.Python(t, "testdata/read_values.py", harness.CatalogURL(tarn), table))
	require.NoError(t, json.Unmarshal([]byte(out), &values))
	return values
}

func requireLines(t *testing.T, want, got []string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "line %d", i+1)
	}
	require.Equal(t, len(want), len(got), "lines")
}
