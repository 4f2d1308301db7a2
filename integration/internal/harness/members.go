package harness

import (
	"fmt"
	"strings"
	"testing"
)

// NewEtcdMembers prepares a cluster of `tarn etcd`, without starting it. Each
// one's Addr is for clients. None is ready until all have been launched.
func NewEtcdMembers(t testing.TB, count int, flags ...string) []*Node {
	t.Helper()
	members, clients, peers := make([]*Node, count), make([]string, count), make([]string, count)
	for i := range members {
		clients[i], peers[i] = FreeAddr(t), FreeAddr(t)
	}
	for i := range members {
		n := &Node{Addr: clients[i], DataDir: t.TempDir()}
		n.prepare(t, fmt.Sprint("etcd member ", i+1), "etcd", []string{
			"--data-dir=" + n.DataDir, "--addr=" + n.Addr, "--peer-addr=" + peers[i],
			"--peers=" + strings.Join(peers, ","), "--etcd=" + strings.Join(clients, ","),
		}, flags)
		members[i] = n
	}
	return members
}
