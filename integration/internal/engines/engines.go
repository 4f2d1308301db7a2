// Package engines checks that outside query engines read typed tables: every
// column type, under every partition transform, from the catalog alone.
//
// testdata/tables.py holds the values, produce.py writes them with
// confluent-kafka's serializers, and check.py compares what an engine finds.
package engines

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	h "github.com/tarn/tarn/integration/internal/harness"
)

// Tables are the names of the tables that Fill wrote.
type Tables []string

// Fill creates the typed topics, and waits until their tables hold every record.
func Fill(t testing.TB, tarn h.Tarn) (tables Tables) {
	t.Helper()
	out := h.Run(t, python(t, "python", "produce.py", h.Bootstrap(tarn), tarn.URL()))
	require.NotEmpty(t, out)
	for line := range strings.Lines(out) {
		var name string
		var rows, partitionFields int
		_, err := fmt.Sscan(line, &name, &rows, &partitionFields)
		require.NoError(t, err)
		require.Len(t, h.WaitRows(t, tarn, "tarn."+name, rows), rows, name)
		// A transform that Tarn left out would pass every filter.
		table, err := h.LoadTable(tarn, "tarn."+name)
		require.NoError(t, err)
		spec := table.Spec()
		require.Equal(t, partitionFields, spec.NumFields(), "%s is partitioned by %s", name, spec)
		tables = append(tables, name)
	}
	return tables
}

// Check reads the tables through a class of testdata/drivers.py, which is
// given args and runs with the Python of the named peer.
func (tables Tables) Check(t testing.TB, peer, driver string, args ...string) {
	t.Helper()
	p := h.Spawn(t, driver, python(t, peer, "check.py", append([]string{driver}, args...)...))
	for _, name := range tables { // so that the harness's patience is for each table, not for all
		p.WaitFor("checking " + name + ".")
	}
	require.Zero(t, p.Wait(), "%s disagrees: see its log", driver)
	t.Log(p.Log())
}

func python(t testing.TB, peer, script string, args ...string) h.Command {
	path := filepath.Join(h.Root(t), "integration", "internal", "engines", "testdata", script)
	return h.Command{
		Path: h.Peer(t, peer, "bin", "python"),
		Args: append([]string{"-u", path}, args...),
		Env:  []string{"TZ=UTC", "PYTHONDONTWRITEBYTECODE=1"},
	}
}
