package kafkanet

import "fmt"

// clientFault ends a connection. Kafka's protocol has no way to say why, so
// the log and a metric do.
type clientFault struct {
	// kind is the name of a limit, or "malformed".
	kind string
	text string
}

func (f *clientFault) Error() string { return f.text }

func malformed(format string, args ...any) error {
	return &clientFault{"malformed", fmt.Sprintf(format, args...)}
}

// pastLimit names the limit as internal/limits does.
func pastLimit(name string, limit any, format string, args ...any) error {
	return &clientFault{name, fmt.Sprintf("past the limit %s (%v): %s", name, limit, fmt.Sprintf(format, args...))}
}
