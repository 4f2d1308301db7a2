package harness

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Target is anything that speaks Kafka: Tarn, or Apache Kafka itself.
type Target interface {
	// Seeds are the brokers' addresses.
	Seeds() []string
}

// Tarn is `tarn dev`, one broker, or a cluster.
type Tarn interface {
	Target
	// URL is the root of a running broker's HTTP port: the schema registry.
	URL() string
	// Bucket is where the data is.
	Bucket() *Bucket
}

// Bootstrap is a target's addresses as clients take them.
func Bootstrap(target Target) string { return strings.Join(target.Seeds(), ",") }

// CatalogURL is the address of the built-in Iceberg REST catalog.
func CatalogURL(tarn Tarn) string { return tarn.URL() + "/iceberg" }

// Node is one process of the tarn binary, in any role. It keeps its addresses
// and its folder across restarts.
type Node struct {
	*Process
	ID      int32  // a broker's node id
	Addr    string // where it serves Kafka, or the WAL
	HTTP    string // HOST:PORT
	DataDir string // empty for a broker

	bucket *Bucket
	https  *http.Client // nil without TLS
}

// Dev starts `tarn dev` on a folder of its own. Here and elsewhere, flags are
// written "--name=value", and replace the harness's own of the same name.
func Dev(t testing.TB, flags ...string) *Node {
	t.Helper()
	n := NewDev(t, nil, flags...)
	n.Start()
	return n
}

// DevOn starts `tarn dev` on a given bucket.
func DevOn(t testing.TB, bucket *Bucket, flags ...string) *Node {
	t.Helper()
	n := NewDev(t, bucket, flags...)
	n.Start()
	return n
}

// NewDev prepares `tarn dev` without starting it. A nil bucket means the one
// in its data folder.
func NewDev(t testing.TB, bucket *Bucket, flags ...string) *Node {
	t.Helper()
	n := &Node{Addr: FreeAddr(t), DataDir: t.TempDir(), bucket: bucket}
	own := []string{"--data-dir=" + n.DataDir, "--kafka-addr=" + n.Addr}
	if bucket == nil {
		n.bucket = folderBucket(t, filepath.Join(n.DataDir, "bucket"))
	} else {
		own = append(own, bucket.Flags()...)
	}
	n.prepare(t, "tarn dev", "dev", own, flags)
	return n
}

func (n *Node) prepare(t testing.TB, name, role string, own, flags []string) {
	t.Helper()
	n.HTTP = FreeAddr(t)
	args := append([]string{role, "--http-addr=" + n.HTTP}, own...)
	n.Process = newProcess(t, name, Command{Path: Binary(t), Args: args}, n.Ready)
	n.SetFlags(flags...)
}

// SetFlags adds or replaces flags, from the next start on.
func (n *Node) SetFlags(flags ...string) {
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		n.Args = slices.DeleteFunc(n.Args, func(arg string) bool {
			return strings.HasPrefix(arg, name+"=")
		})
		n.Args = append(n.Args, flag)
	}
}

// Ready asks /readyz.
func (n *Node) Ready() error {
	_, err := getWith(cmp.Or(n.https, httpClient), n.URL()+"/readyz")
	return err
}

// Seeds implements Target.
func (n *Node) Seeds() []string { return []string{n.Addr} }

// URL implements Tarn.
func (n *Node) URL() string {
	if n.https != nil {
		return "https://" + n.HTTP
	}
	return "http://" + n.HTTP
}

// Bucket implements Tarn.
func (n *Node) Bucket() *Bucket { return n.bucket }
