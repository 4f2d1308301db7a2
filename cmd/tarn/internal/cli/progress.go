package cli

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/tarn/tarn/internal/api"
)

// logBeat is how often progress is written where lines cannot be drawn over.
const logBeat = 5 * time.Second

// Follow makes a long request, and shows its progress on out.
func Follow(ctx context.Context, client *api.Client, out io.Writer, path string, in, result any) error {
	const wipe = "\r\x1b[K"
	redraw := onTerminal(out)
	var last api.Progress
	var written time.Time
	err := client.Follow(ctx, path, in, result, func(p api.Progress) {
		line := Text(p.Stage)
		if p.Total > 0 {
			line = fmt.Sprintf("%s: %.0f%%", line, 100*float64(p.Done)/float64(p.Total))
		}
		if redraw && p.Total > 0 {
			_, _ = fmt.Fprintf(out, "%s%.79s", wipe, line)
		} else if redraw && p != last {
			_, _ = fmt.Fprintln(out, wipe+line) // it may be too long for one line
		} else if !redraw && (p.Stage != last.Stage || p != last && time.Since(written) >= logBeat) {
			_, _ = fmt.Fprintln(out, line)
			written = time.Now()
		}
		last = p
	})
	if redraw {
		_, _ = fmt.Fprint(out, wipe)
	}
	return err
}

func onTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}
