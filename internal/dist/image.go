package main

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	// user is nobody in particular, and the one that the chart runs as.
	user      = 65532
	mediaType = "application/vnd.oci.image."
)

type object = map[string]any

// writeImage writes the image of the Dockerfile as an OCI layout in a tar file,
// with the manifest.json by which `docker load` and crane read the same blobs.
func writeImage(folder, version, arch, binary string) error {
	layer, err := rootFilesystem(binary)
	if err != nil {
		return err
	}
	files := []file{{name: "blobs/"}, {name: "blobs/sha256/"}}
	store := func(kind string, data []byte) (descriptor object, path string) {
		id := digest(data)
		path = "blobs/" + strings.Replace(id, ":", "/", 1)
		files = append(files, file{name: path, data: data})
		return object{"mediaType": mediaType + kind, "digest": id, "size": len(data)}, path
	}
	layerBlob, layerPath := store("layer.v1.tar+gzip", compress(layer))
	configBlob, configPath := store("config.v1+json", encode(object{
		"os": "linux", "architecture": arch,
		"rootfs": object{"type": "layers", "diff_ids": []string{digest(layer)}},
		"config": object{
			"Entrypoint": []string{"/usr/local/bin/tarn"},
			"Env":        []string{"PATH=/usr/local/bin"},
			"User":       fmt.Sprintf("%d:%d", user, user),
			"WorkingDir": "/data",
			"Labels":     object{"org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	}))
	manifest, _ := store("manifest.v1+json", encode(object{
		"schemaVersion": 2, "mediaType": mediaType + "manifest.v1+json", "config": configBlob, "layers": []object{layerBlob},
	}))
	manifest["platform"] = object{"os": "linux", "architecture": arch}
	// The first is the name that a kubelet looks for when a pod asks for tarn:VERSION.
	manifest["annotations"] = object{"io.containerd.image.name": "docker.io/library/tarn:" + version, "org.opencontainers.image.ref.name": version}

	packed, err := archive(append(files,
		file{name: "oci-layout", data: encode(object{"imageLayoutVersion": "1.0.0"})},
		file{name: "index.json", data: encode(object{"schemaVersion": 2, "mediaType": mediaType + "index.v1+json", "manifests": []object{manifest}})},
		file{name: "manifest.json", data: encode([]object{{"Config": configPath, "RepoTags": []string{"tarn:" + version}, "Layers": []string{layerPath}}})},
	)...)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, fmt.Sprintf("tarn-image_%s_%s.tar", version, arch)), packed, 0o644)
}

func rootFilesystem(binary string) ([]byte, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return nil, err
	}
	return archive(
		file{name: "LICENSE", data: license},
		file{name: "data/", owner: user},
		file{name: "etc/"}, file{name: "etc/ssl/"}, file{name: "etc/ssl/certs/"},
		file{name: "etc/ssl/certs/ca-certificates.crt", data: rootCertificates()},
		file{name: "usr/"}, file{name: "usr/local/"}, file{name: "usr/local/bin/"},
		file{name: "usr/local/bin/tarn", data: program, mode: 0o755},
	)
}

// rootCertificates are Mozilla's, and not the build machine's, which may trust
// a private CA. A root with a constraint is left out, since PEM cannot carry it.
func rootCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // there are only strings, numbers, maps and lists
	}
	return text
}
