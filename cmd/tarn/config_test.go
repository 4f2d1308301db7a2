package main

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// resolve returns `tarn wal` with its flags as it would run with them.
func resolve(t *testing.T, config string, args ...string) (*cobra.Command, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tarn.yaml")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	t.Setenv("TARN_CONFIG", path)
	root := rootCommand()
	cmd, _, err := root.Find([]string{"wal"})
	require.NoError(t, err)
	cmd.RunE = func(*cobra.Command, []string) error { return nil }
	root.SetArgs(append([]string{"wal"}, args...))
	root.SetOut(io.Discard)
	return cmd, root.Execute()
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("TARN_ADDR", "variable:1")
	t.Setenv("TARN_DATA_DIR", " variable ")
	cmd, err := resolve(t, `
addr: file:1
data-dir: file
Log_Level: warn
zone: 010
capacity: 1 gib
etcd: [a:1, b:2]
advertise:
json: true # of another command
`, "--addr=flag:1")
	require.NoError(t, err)
	for name, want := range map[string]string{
		"addr": "flag:1", "data-dir": "variable", "log-level": "warn", "zone": "010",
		"capacity": "1.0 GiB", "etcd": "[a:1,b:2]", "advertise": "",
	} {
		require.Equal(t, want, cmd.Flag(name).Value.String(), name)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	for config, want := range map[string]string{
		"zone: a\nzoen: b": `line 2: "zoen" is not a setting`,
		"zone: a\nZONE: b": "line 2: zone is set twice",
		"zone: [a, b]":     "zone takes a plain value",
		"capacity: lots":   "expected a size such as",
		"just text":        "expected lines such as",
		"zone: [":          "tarn.yaml: yaml:",
	} {
		_, err := resolve(t, config)
		require.ErrorContains(t, err, want)
	}
	t.Setenv("TARN_CAPACITY", "-1")
	_, err := resolve(t, "")
	require.ErrorContains(t, err, "TARN_CAPACITY: ")
}

func TestEtcdEndpointsAreTakenAsPeopleWriteThem(t *testing.T) {
	got, err := (&etcdFlag{members: []string{" A:1", "http://b:2/", "https://[::1]:3", ""}}).endpoints()
	require.NoError(t, err)
	require.Equal(t, []string{"a:1", "b:2", "[::1]:3"}, got)
	for _, bad := range []string{"a", "a:b", ":1", "user:password@a:1", ""} {
		_, err := (&etcdFlag{members: []string{bad}}).endpoints()
		require.ErrorContains(t, err, "--etcd", bad)
	}
}

func TestTakenPortNamesItsFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	_, err = listen("addr", taken.Addr().String())
	require.ErrorContains(t, err, "already in use: stop what listens there, or choose another --addr")
}
