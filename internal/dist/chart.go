package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	semver         = regexp.MustCompile(`^v?(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[A-Za-z0-9.-]+)?$`)
	versionLine    = regexp.MustCompile(`(?m)^version: .*$`)
	appVersionLine = regexp.MustCompile(`(?m)^appVersion: .*$`)
)

// chartVersion is the version as Helm wants it. A commit with no tag before it is a pre-release of 0.0.0.
func chartVersion(version string) string {
	if semver.MatchString(version) {
		return strings.TrimPrefix(version, "v")
	}
	return "0.0.0-g" + strings.NewReplacer(".", "-", "_", "-").Replace(version)
}

// writeChart does as `helm package`, with the image's tag as appVersion.
func writeChart(folder, version string) error {
	charts := os.DirFS("charts")
	var files []file
	err := fs.WalkDir(charts, "tarn", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		data, err := fs.ReadFile(charts, name)
		if name == "tarn/Chart.yaml" {
			data = versionLine.ReplaceAll(data, fmt.Appendf(nil, "version: %q", chartVersion(version)))
			data = appVersionLine.ReplaceAll(data, fmt.Appendf(nil, "appVersion: %q", version))
		}
		files = append(files, file{name: name, data: data})
		return err
	})
	if err != nil {
		return err
	}
	packed, err := archive(files...)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "tarn-"+chartVersion(version)+".tgz"), compress(packed), 0o644)
}
