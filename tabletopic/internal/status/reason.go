package status

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/tarn/tarn/internal/limits"
)

// secrets are the places where credentials turn up in errors that quote a request or a reply.
var secrets = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(://)[^/\s"]*@`), "${1}***@"},
	{regexp.MustCompile(`(://[^\s"?]*\?)[^\s"]+`), "${1}***"},
	{regexp.MustCompile(`\b(Bearer|Basic) [\w.~+/=-]+`), "$1 ***"},
	{regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]*`), "***"},
	{regexp.MustCompile(`(?i)((?:secret|password|token|credential|signature|access.?key)[\w-]*(?:=|\\?"\s*:\s*\\?"))[^\s"\\&,]+`), "${1}***"},
}

// Reason words an error for whoever may describe the topic: on one line, short,
// and without what looks like a credential.
func Reason(err error) string {
	text := strings.Join(strings.FieldsFunc(err.Error(), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	for _, s := range secrets {
		text = s.pattern.ReplaceAllString(text, s.with)
	}
	if len(text) > limits.StallReasonBytes {
		text = text[:limits.StallReasonBytes] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
