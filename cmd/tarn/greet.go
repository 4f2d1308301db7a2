package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tarn/tarn/internal/console"
	"github.com/tarn/tarn/tabletopic"
)

// greet prints the addresses of `tarn dev`, and lines that work as they are pasted.
func (d *dev) greet(out io.Writer) {
	topic, steps := "events", `Make a table topic, write to it, and read it back:
  {tarn} topic create events tarn.table.mode=json{flags}
  {tarn} topic produce events '{"user": "ada", "clicks": 3}'{flags}
  {tarn} topic consume events{flags}
`
	if d.demo {
		topic, steps = demoTopic, steps+"\nFollow the demo's stream:\n  {tarn} topic consume {topic} --last 5 --follow{flags}\n"
	}
	server, flags, credential := d.srv.url(), "", ""
	if server != defaultServer {
		flags = " --server " + shellWord(server)
	}
	if d.srv.guard.Enforces() {
		steps = "Logins are on: put a user's name in TARN_USER, and the password in TARN_PASSWORD.\n\n" + steps
		credential = `, credential="%(TARN_USER)s:%(TARN_PASSWORD)s" % __import__("os").environ`
	}
	text := `Tarn is ready.
  Kafka            {kafka}
  Console          {console}
  Iceberg catalog  {catalog}
  Schema registry  {server}
  Bucket           {bucket}

` + steps + `
Query the table (pip install "pyiceberg[pyarrow]"):
  python3 -c 'from pyiceberg.catalog import load_catalog; print(load_catalog(uri="{catalog}"{credential}).load_table("tarn.{topic}").scan().to_arrow())'

`
	_, _ = strings.NewReplacer(
		"{tarn}", shellWord(programName()), "{flags}", flags, "{credential}", credential, "{topic}", topic, "{kafka}", d.cfg.Identity.Addr(),
		"{server}", server, "{console}", server+console.Path, "{catalog}", server+tabletopic.CatalogPath, "{bucket}", d.cfg.Objects.Bucket().URL(),
	).WriteString(out, text)
}

// programName is how a shell in any folder runs this binary.
func programName() string {
	self, err := os.Executable()
	if err != nil {
		return "tarn"
	}
	if found, err := exec.LookPath("tarn"); err == nil {
		if found, err = filepath.EvalSymlinks(found); err == nil && found == self {
			return "tarn"
		}
	}
	return self
}

var plainWord = regexp.MustCompile(`^[\w/:.-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
