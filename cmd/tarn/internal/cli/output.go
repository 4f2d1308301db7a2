// Package cli is what the commands that call a running cluster do, apart from
// their flags: they turn arguments into requests, and replies into text.
package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"
)

// The exit statuses, beside 0.
const (
	ExitFailed = 1
	// ExitUsage means that the command line is wrong.
	ExitUsage = 2
	// ExitProblem means that the command worked, and found something wrong.
	ExitProblem = 3
)

// ExitError is an error that ends the process with a status of its own.
type ExitError struct {
	Status int
	Err    error
}

func (e *ExitError) Error() string { return e.Err.Error() }
func (e *ExitError) Unwrap() error { return e.Err }

// Usagef reports a wrong command line.
func Usagef(format string, args ...any) error {
	return &ExitError{ExitUsage, fmt.Errorf(format, args...)}
}

// Problemf reports that a command found something wrong.
func Problemf(format string, args ...any) error {
	return &ExitError{ExitProblem, fmt.Errorf(format, args...)}
}

// PrintJSON writes a value as indented JSON.
func PrintJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Table writes aligned columns. Cells are passed through Text.
type Table struct{ w *tabwriter.Writer }

// NewTable returns a table that writes nothing before Flush.
func NewTable(out io.Writer) *Table { return &Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

// Row adds a line. One without cells is blank, and ends the columns above it.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Text(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t")) // Flush reports a failure
}

// Flush writes the table.
func (t *Table) Flush() error { return t.w.Flush() }

// Text escapes what a terminal would obey instead of showing.
func Text(s string) string {
	var text strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			quoted := strconv.QuoteToASCII(s[:size])
			text.WriteString(quoted[1 : len(quoted)-1])
		} else {
			text.WriteString(s[:size])
		}
		s = s[size:]
	}
	return text.String()
}
