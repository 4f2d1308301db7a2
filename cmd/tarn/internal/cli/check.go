package cli

import "github.com/tarn/tarn/cmd/tarn/internal/preflight"

// Results writes what `tarn check` found, each remedy under its failure.
func (t *Table) Results(results []preflight.Result) {
	for _, r := range results {
		if t.Row(r.Name, r.State, r.Detail); r.Remedy != "" {
			t.Row("", "", "To mend: "+r.Remedy)
		}
	}
}
