package engines

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/tarn/tarn/integration/internal/harness"
)

const changedTopic, changedTable = "events", "tarn.events"

// changed is a topic whose table an engine changes, and what each view must hold.
type changed struct {
	*testing.T
	tarn     *h.Node
	engine   *h.Process
	commands *os.File
	asked    int
	// values are the topic's by offset, and rows the table's column n, which is the offset too.
	values []string
	rows   []int
	// forgotten is how many records had landed when Tarn's counters last began again.
	forgotten int
}

// Change has a class of testdata/change.py, with the Python of the named peer,
// delete rows, rewrite files, roll back and expire snapshots, while the table's
// files are the topic's only copy. Consumers must notice nothing, new rows must
// land once, and upkeep must bring back no row.
func Change(t *testing.T, peer, driver string, args ...string) {
	c := &changed{T: t, tarn: h.Dev(t)}
	configs := h.RawTable().With("tarn.table.mode", "json").With("tarn.table.columns", "n long").With("tarn.table.hot.ms", "0")
	h.CreateTopic(t, c.tarn, changedTopic, 1, configs)
	input, commands, err := os.Pipe()
	require.NoError(t, err)
	defer commands.Close()
	command := python(t, peer, "change.py", append([]string{driver, changedTable, h.CatalogURL(c.tarn)}, args...)...)
	command.Stdin = input
	c.engine, c.commands = h.Spawn(t, driver, command), commands

	c.produce(2)
	c.remove("delete", 3)
	c.ask("expire")
	c.check("a delete, and expiry right after it")

	c.produce(1)
	c.ask("rewrite")
	c.ask("expire")
	c.check("a rewrite")

	c.produce(1)
	earlier, rows := c.snapshot(), slices.Clone(c.rows)
	c.produce(1)
	c.ask("roll_back", earlier)
	c.rows = rows
	c.ask("expire")
	c.check("a rollback")

	c.rebuild(len(c.values) - batchRecords)
	c.check("a rebuild of what was rolled back")

	c.produce(2)
	c.remove("hide", len(c.values)-2)
	merged := c.tarn.Metrics().Sum("tarn_table_merged_files_total")
	for c.tarn.Metrics().Sum("tarn_table_merged_files_total") == merged {
		c.produce(1)
	}
	files := c.parquetFiles()
	c.set("tarn.table.history.ms", "0")
	// No sooner: Spark reads the snapshots that it has expired, and needs the usual grace for that.
	c.tarn.SetFlags("--gc-grace=1s")
	c.tarn.Restart()
	h.Eventually(t, "the merged files to go", func() error { return h.AtMost(c.parquetFiles(), files-4) })
	c.tarn.SetFlags("--gc-grace=5m")
	c.check("Tarn's own upkeep")

	c.rebuildAround(3)
	c.check("a rebuild of part of the engine's file")
}

const batchRecords = 5

// produce sends batches, each once the last is in a snapshot and its segment has been let go.
func (c *changed) produce(batches int) {
	for range batches {
		var records []*kgo.Record
		for range batchRecords {
			n := len(c.values)
			c.values, c.rows = append(c.values, fmt.Sprintf(`{ "note":"row %d",  "n": %d}`, n, n)), append(c.rows, n)
			records = append(records, &kgo.Record{Topic: changedTopic, Value: []byte(c.values[n])})
		}
		h.Produce(c, c.tarn, records)
		h.Eventually(c, "the table to take a batch", func() error {
			metrics := c.tarn.Metrics()
			return errors.Join(
				h.AtLeast(int(metrics.Sum("tarn_table_committed_rows_total")), len(c.values)-c.forgotten),
				h.AtMost(metrics.Sum("tarn_table_hot_rounds"), 0),
			)
		})
	}
}

func (c *changed) ask(command string, args ...int64) (answer string) {
	c.Helper()
	c.asked++
	_, err := fmt.Fprintln(c.commands, c.asked, command, strings.Trim(fmt.Sprint(args), "[]"))
	require.NoError(c, err)
	mark := "answer " + strconv.Itoa(c.asked) + ": "
	c.engine.WaitFor(mark)
	h.Eventually(c, "the end of "+mark, func() error {
		_, answer, _ = strings.Cut(c.engine.Log(), mark)
		return h.AtLeast(strings.Count(answer, ";"), 1)
	})
	answer, _, _ = strings.Cut(answer, ";")
	return answer
}

func (c *changed) remove(command string, n int) {
	c.ask(command, int64(n))
	c.rows = slices.DeleteFunc(c.rows, func(row int) bool { return row == n })
}

// rebuild has the table take the records from an offset on again.
func (c *changed) rebuild(from int) {
	args := []string{"table", "rebuild", changedTopic, "--server", c.tarn.URL(), "--from", strconv.Itoa(from)}
	h.Run(c, h.Command{Path: h.Binary(c), Args: args})
	for n := from; n < len(c.values); n++ {
		c.rows = append(c.rows, n)
	}
}

func (c *changed) snapshot() int64 {
	table, err := h.LoadTable(c.tarn, changedTable)
	require.NoError(c, err)
	return table.CurrentSnapshot().SnapshotID
}

func (c *changed) set(key, value string) {
	_, err := h.Admin(c, c.tarn).AlterTopicConfigs(h.Context(c), []kadm.AlterConfig{{Name: key, Value: &value}}, changedTopic)
	require.NoError(c, err)
}

func (c *changed) parquetFiles() (n int) {
	for name := range c.tarn.Bucket().Objects("tables/") {
		// Engines' own files lie in folders for their partitions.
		if strings.HasSuffix(name, ".parquet") && !strings.Contains(name, "=") {
			n++
		}
	}
	return n
}

// check restarts Tarn, so that no cache stands in for a file, and compares both views.
func (c *changed) check(after string) {
	c.Helper()
	c.tarn.Restart()
	c.forgotten = len(c.values)
	var values []string
	for _, r := range h.ReadTopic(c, c.tarn, changedTopic)[0] {
		values = append(values, string(r.Value))
	}
	require.Equal(c, c.values, values, "the topic after %s", after)
	require.Positive(c, c.tarn.Metrics().Sum("tarn_read_bytes_total", "source=table"))
	c.verify(after)

	// Wrong bounds would show only in the filtered scan.
	for _, span := range [][2]int{{0, math.MaxInt32}, {len(c.values) / 2, len(c.values) - 3}} {
		var rows []int
		require.NoError(c, json.Unmarshal([]byte(c.ask("scan", int64(span[0]), int64(span[1]))), &rows))
		want := slices.DeleteFunc(slices.Clone(c.rows), func(n int) bool { return n < span[0] || n >= span[1] })
		require.ElementsMatch(c, want, rows, "rows %v of the table after %s", span, after)
	}
}
