//go:build interop

package interop

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarn/tarn/integration/internal/harness"
)

// A driver is a small program over one Kafka client, with that client's default
// settings. All take the same arguments, and end in failure at the first error
// that the client hands to an application.
//
//	BOOTSTRAP TOPIC produce  sends each line of its input, as key and value
//	BOOTSTRAP TOPIC consume  joins the group TOPIC, and prints "record VALUE"
//	BOOTSTRAP TOPIC admin    obeys each line of its input, then prints it after "done":
//	    create N     with retention.ms=3600000
//	    describe     prints "described PARTITIONS RETENTION"
//	    alter MS     sets retention.ms
//	    grow N       adds partitions
//	    delete
type driver struct {
	name       string
	idempotent bool // by default
	command    func(t testing.TB, args ...string) harness.Command
}

var (
	javaDriver = driver{"java", true, func(t testing.TB, args ...string) harness.Command {
		return harness.Java(t, []string{"kafka"}, append([]string{harness.Script(t, "testdata/JavaDriver.java")}, args...)...)
	}}
	librdkafkaDriver = driver{"librdkafka", false, func(t testing.TB, args ...string) harness.Command {
		return harness.Python(t, "testdata/librdkafka_driver.py", args...)
	}}
	kafkaPythonDriver = driver{"kafka-python", true, func(t testing.TB, args ...string) harness.Command {
		return harness.Python(t, "testdata/kafka_python_driver.py", args...)
	}}
	kafkaJSDriver = driver{"kafkajs", false, func(t testing.TB, args ...string) harness.Command {
		return harness.NodeJS(t, "testdata/kafkajs_driver.js", args...)
	}}
	franzDriver  = driver{"franz-go", true, goDriver("franz-go")}
	saramaDriver = driver{"sarama", false, goDriver("sarama")}
)

func goDriver(client string) func(testing.TB, ...string) harness.Command {
	return func(t testing.TB, args ...string) harness.Command {
		return harness.Command{Path: harness.Build(t, "./integration/internal/godriver"), Args: append([]string{client}, args...)}
	}
}

// runningDriver is a driver whose input stays open.
type runningDriver struct {
	*harness.Process
	input *os.File
}

func (d driver) start(t *testing.T, target harness.Target, topic, role string, more ...string) runningDriver {
	t.Helper()
	theirs, ours, err := os.Pipe()
	require.NoError(t, err)
	defer theirs.Close()
	t.Cleanup(func() { ours.Close() })
	command := d.command(t, append([]string{harness.Bootstrap(target), topic, role}, more...)...)
	command.Stdin = theirs
	return runningDriver{harness.Spawn(t, d.name+" "+role, command), ours}
}

// produce sends a text's lines and waits for their acknowledgements.
func (d driver) produce(t *testing.T, target harness.Target, topic, text string, more ...string) {
	t.Helper()
	command := d.command(t, append([]string{harness.Bootstrap(target), topic, "produce"}, more...)...)
	command.Stdin = strings.NewReader(text)
	harness.Run(t, command)
}

// printed lists the rest of each whole line that starts with a word.
func (r runningDriver) printed(word string) []string {
	var found []string
	for line := range strings.Lines(r.Log()) {
		if rest, ok := strings.CutPrefix(line, word+" "); ok && strings.HasSuffix(rest, "\n") {
			found = append(found, rest[:len(rest)-1])
		}
	}
	return found
}

// ask has an admin driver obey one line.
func (r runningDriver) ask(t *testing.T, line string) {
	t.Helper()
	before := len(r.printed("done"))
	_, err := r.input.WriteString(line + "\n")
	require.NoError(t, err)
	r.Eventually(line, func() error { return harness.AtLeast(len(r.printed("done")), before+1) })
}
