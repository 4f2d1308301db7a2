package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Peer is the path of a file of an outside program that
// integration/peers/install.sh has installed. A missing one fails the test.
func Peer(t testing.TB, name string, path ...string) string {
	t.Helper()
	peers := cmp.Or(os.Getenv("TARN_PEERS"), filepath.Join(Root(t), ".peers"))
	full := filepath.Join(append([]string{peers, name}, path...)...)
	_, err := os.Stat(full)
	require.NoError(t, err, "the peer %q is missing: run this test through make, which installs it", name)
	return full
}

// Script is the absolute path of a file that the test names relative to its
// own folder. Programs need that, because they run in an empty folder.
func Script(t testing.TB, path string) string {
	t.Helper()
	full, err := filepath.Abs(path)
	require.NoError(t, err)
	return full
}

// Python runs a script with the packages of the peer "python".
func Python(t testing.TB, script string, args ...string) Command {
	t.Helper()
	return Command{
		Path: Peer(t, "python", "bin", "python"),
		Args: append([]string{"-u", Script(t, script)}, args...),
	}
}

// NodeJS runs a script with the packages of the peer "node".
func NodeJS(t testing.TB, script string, args ...string) Command {
	t.Helper()
	return Command{
		Path: "node",
		Args: append([]string{Script(t, script)}, args...),
		Env:  []string{"NODE_PATH=" + Peer(t, "node", "node_modules")},
	}
}

// cheapJVM trades a JVM's top speed for a quick start and a small heap.
var cheapJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"}

// Java runs a JVM with the jars of some peers. The arguments are further JVM
// options, then a main class or a source file, then its arguments.
func Java(t testing.TB, peers []string, args ...string) Command {
	t.Helper()
	return Command{Path: "java", Args: slices.Concat(cheapJVM, jvmOptions(t, peers), args)}
}

// jvmOptions set the class path, and send warnings to standard error.
func jvmOptions(t testing.TB, peers []string) []string {
	t.Helper()
	var jars []string
	for _, peer := range peers {
		jars = append(jars, filepath.Join(Peer(t, peer, "lib"), "*"))
	}
	return []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", strings.Join(jars, string(filepath.ListSeparator))}
}

// KafkaTool runs one of Apache Kafka's command-line tools against a target.
// The class is named from org.apache.kafka.tools on: "TopicCommand",
// "consumer.ConsoleConsumer".
func KafkaTool(t testing.TB, target Target, class string, args ...string) Command {
	t.Helper()
	return Java(t, []string{"kafka"},
		append([]string{"org.apache.kafka.tools." + class, "--bootstrap-server", Bootstrap(target)}, args...)...)
}
