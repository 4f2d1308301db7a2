// Command dist packs what `make dist` would otherwise need Helm and Docker for.
// The same input gives the same bytes. Run it from the repository's top folder:
//
//	dist chart FOLDER VERSION
//	dist image FOLDER VERSION ARCH BINARY
package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// imageTag is what a registry takes as a tag, and Kubernetes as a label's value.
var imageTag = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)

func run(args []string) error {
	switch {
	case len(args) > 2 && !imageTag.MatchString(args[2]):
		return fmt.Errorf("the version %q cannot be an image's tag: use up to 63 letters, digits, dots and dashes", args[2])
	case len(args) == 3 && args[0] == "chart":
		return writeChart(args[1], args[2])
	case len(args) == 5 && args[0] == "image":
		return writeImage(args[1], args[2], args[3], args[4])
	}
	return errors.New("expected `chart FOLDER VERSION` or `image FOLDER VERSION ARCH BINARY`")
}

// file is an entry of an archive. A name that ends in a slash is a folder.
type file struct {
	name  string
	data  []byte
	mode  int64 // default: 0o644
	owner int
}

func archive(files ...file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		header := &tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: cmp.Or(f.mode, 0o644), Uid: f.owner, Gid: f.owner, ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(f.name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
}
