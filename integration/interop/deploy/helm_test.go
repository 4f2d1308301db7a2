//go:build interop

package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tarn/tarn/integration/internal/harness"
)

const namespace = "streams"

func chartFile(t *testing.T, path ...string) string {
	return filepath.Join(append([]string{harness.Root(t), "charts", "tarn"}, path...)...)
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// helm is a command that knows no cluster and no settings of the user's.
func helm(t *testing.T, args ...string) harness.Command {
	home := t.TempDir()
	return harness.Command{
		Path: harness.Peer(t, "helm", "bin", "helm"), Args: append(args, "--namespace="+namespace),
		Env: []string{"KUBECONFIG=" + os.DevNull, "HELM_CONFIG_HOME=" + home, "HELM_CACHE_HOME=" + home, "HELM_DATA_HOME=" + home},
	}
}

func values(t *testing.T, name string) string {
	return "--values=" + harness.Script(t, filepath.Join("testdata", "values", name+".yaml"))
}

// render is `helm template` of the working tree's chart, as the release "tarn".
func render(t *testing.T, flags ...string) string {
	return harness.Run(t, helm(t, append([]string{"template", "tarn", chartFile(t)}, flags...)...))
}

// manifest has the fields of rendered objects that the tests look at.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		pod      `yaml:",inline"`
		Replicas *int
		Template struct{ Spec pod }
		Claims   []any `yaml:"volumeClaimTemplates"`
		Ports    []struct {
			NodePort int `yaml:"nodePort"`
		}
		Groups []any
	}
}

type pod struct {
	Containers     []container
	InitContainers []container `yaml:"initContainers"`
}

type container struct {
	Args   []string
	Env    []struct{ Name, Value string }
	Mounts []struct {
		MountPath string `yaml:"mountPath"`
		SubPath   string `yaml:"subPath"`
	} `yaml:"volumeMounts"`
}

func (m manifest) containers() []container {
	return slices.Concat(m.Spec.InitContainers, m.Spec.Containers, m.Spec.Template.Spec.Containers)
}

// parse returns objects by KIND/NAME.
func parse(t *testing.T, rendered string) map[string]manifest {
	all := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(rendered)); ; {
		var m manifest
		err := decoder.Decode(&m)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		if m.Kind != "" {
			require.NotContains(t, all, m.Kind+"/"+m.Metadata.Name)
			all[m.Kind+"/"+m.Metadata.Name] = m
		}
	}
}

// apiServer is Kubernetes with no node: it checks and stores objects, and runs none.
type apiServer struct {
	kubectl string
	flags   []string
}

func startAPIServer(t *testing.T) *apiServer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	keyFile := writeFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	addr, certs, token := harness.FreeAddr(t), t.TempDir(), rand.Text()
	host, port, _ := net.SplitHostPort(addr)

	s := &apiServer{harness.Peer(t, "helm", "bin", "kubectl"), []string{
		"--kubeconfig=" + writeFile(t, "kubeconfig", ""), "--cache-dir=" + t.TempDir(), "--server=https://" + addr, "--token=" + token,
		"--certificate-authority=" + filepath.Join(certs, "apiserver.crt"), "--namespace=" + namespace, "--warnings-as-errors",
	}}
	harness.Serve(t, "kube-apiserver", harness.Command{
		Path: harness.Peer(t, "helm", "bin", "kube-apiserver"),
		Args: []string{
			"--etcd-servers=http://" + harness.StartEtcd(t).Addr, "--cert-dir=" + certs,
			"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port, "--endpoint-reconciler-type=none",
			"--token-auth-file=" + writeFile(t, "tokens.csv", token+",admin,admin,system:masters\n"),
			"--service-account-key-file=" + keyFile, "--service-account-signing-key-file=" + keyFile, "--service-account-issuer=https://" + addr,
			"--service-cluster-ip-range=10.96.0.0/16", "--disable-admission-plugins=ServiceAccount",
		},
	}, func() error { return s.try("", "get", "--raw=/readyz") })

	s.run(t, "", "create", "namespace", namespace)
	s.run(t, "", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	crds := "--filename=" + harness.Script(t, "testdata/monitoring-crds.yaml")
	s.run(t, "", "create", "--validate=false", crds)
	harness.Eventually(t, "the monitoring kinds", func() error { return s.try("", "get", "servicemonitors,prometheusrules") })
	return s
}

func (s *apiServer) try(stdin string, args ...string) error {
	cmd := exec.Command(s.kubectl, slices.Concat(s.flags, args)...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

func (s *apiServer) run(t *testing.T, stdin string, args ...string) {
	t.Helper()
	require.NoError(t, s.try(stdin, args...))
}

// upgrade lays objects over those that are there. An unknown field, a pod that
// Pod Security would refuse, and a change to what is immutable each fail it.
func (s *apiServer) upgrade(t *testing.T, rendered string) {
	t.Helper()
	s.run(t, rendered, "apply", "--server-side", "--validate=strict", "--filename=-")
	s.run(t, "", "delete", "pods", "--all", "--wait=false") // as Helm does before it runs a test again
}
