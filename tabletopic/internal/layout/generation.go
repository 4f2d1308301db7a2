package layout

import (
	"strings"

	"github.com/tarn/tarn/internal/ids"
)

// The millions of a data file's number count how often its rows have been
// merged. Nothing else that a manifest says of a file could tell that.
const perGeneration = 1_000_000

// Merged returns the name of an object's nth data file, which is of a generation.
func (d Dir) Merged(id ids.Object, generation, n int) string {
	return d.Name(Data, id, uint32(generation*perGeneration+n))
}

// Generation returns that of a data file that Tarn wrote: 0 unless it is merged.
func (d Dir) Generation(name string) int {
	_, n, _ := d.parse(name)
	return int(n / perGeneration)
}

// Is reports whether a name is of the kind.
func (k Kind) Is(name string) bool { return strings.HasSuffix(name, k.suffix) }
