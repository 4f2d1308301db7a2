// Package layout names a table's files in the bucket.
//
//	tables/NAMESPACE/TABLE-TOPIC/data/OBJECT-N.parquet
//	                             metadata/OBJECT-CRC.manifest.avro
//	                             metadata/OBJECT-CRC.snapshot.avro
//	                             metadata/OBJECT-CRC.metadata.json
//	                             rounds/OBJECT-0.round
//	                             rounds/OBJECT-0.shelf
//
// TOPIC is the start of the topic's id, so a table made again under the same
// name shares no folder with the old one. All files of one round, or of one
// commit, share an OBJECT id, because etcd accepts or refuses them together.
// Iceberg gives its metadata no checksum, so those names hold a CRC-32C.
// No name holds a partition value or anything else from a record.
package layout

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tarn/tarn/internal/ids"
)

// Kind is a sort of file.
type Kind struct{ folder, suffix string }

// The kinds of file that Tarn makes.
var (
	Data         = Kind{"data/", ".parquet"}
	Manifest     = Kind{"metadata/", ".manifest.avro"}
	ManifestList = Kind{"metadata/", ".snapshot.avro"}
	Metadata     = Kind{"metadata/", ".metadata.json"}
	Round        = Kind{"rounds/", ".round"}
	Shelf        = Kind{"rounds/", ".shelf"}
)

// Dir is a table's folder in the bucket, with no slash at the end.
type Dir string

// TableDir returns the folder of a topic's table, whose name is NAMESPACE.TABLE.
func TableDir(name string, topic ids.Topic) Dir {
	const longest = 200 // leaves room in the 255 bytes that file systems allow a name
	namespace, table, _ := strings.Cut(name, ".")
	if len(table) > longest {
		// The end is what tells a table from its dead letters.
		table = table[len(table)-longest:]
	}
	return Dir("tables/" + namespace + "/" + table + "-" + topic.String()[:12])
}

// Within returns Tarn's folder inside one that an outside catalog chose for a
// topic's table. The catalog may have given the same one to an earlier table.
func Within(folder string, topic ids.Topic) Dir {
	return Dir(path.Join(folder, "tarn-"+topic.String()[:12]))
}

// Prefix is what every name in the folder starts with.
func (d Dir) Prefix() string { return string(d) + "/" }

// Name returns the bucket name of an object's nth file.
func (d Dir) Name(kind Kind, id ids.Object, n uint32) string {
	return fmt.Sprintf("%s/%s%s-%d%s", d, kind.folder, id, n, kind.suffix)
}

// Parse returns the object that a name belongs to. It accepts only what Name
// returns, so that the collector cannot mistake a stranger's file for Tarn's.
func (d Dir) Parse(name string) (ids.Object, bool) {
	id, _, ok := d.parse(name)
	return id, ok
}

func (d Dir) parse(name string) (id ids.Object, n uint32, ok bool) {
	for _, kind := range []Kind{Data, Manifest, ManifestList, Metadata, Round, Shelf} {
		stem := strings.TrimSuffix(strings.TrimPrefix(name, d.Prefix()+kind.folder), kind.suffix)
		cut := strings.LastIndexByte(stem, '-')
		if cut < 0 {
			continue
		}
		id, idErr := ids.ParseObject(stem[:cut])
		n, nErr := strconv.ParseUint(stem[cut+1:], 10, 32)
		if idErr == nil && nErr == nil && d.Name(kind, id, uint32(n)) == name {
			return id, uint32(n), true
		}
	}
	return ids.Object{}, 0, false
}
