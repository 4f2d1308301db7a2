package snapshot

import (
	"context"
	"path"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tarn/tarn/tabletopic/internal/catalog"
)

// Two refs keep every file that consumers need within reach of a snapshot, so
// that no engine's expiry or search for orphans deletes one:
//
//  1. HeadTag names main as Tarn last saw it. Whatever others take out of main
//     is still there, however soon they expire snapshots afterwards.
//  2. The commit that moves the tag adds to StreamBranch the files that the tag
//     thereby lets go of.
//  3. A file leaves the branch once the stream is known not to need it.
const (
	HeadTag      = "tarn-head"
	StreamBranch = "tarn-stream"
)

// Stream says how a commit looks after the files that consumers read.
type Stream struct {
	// Hold are files that the branch must list, and Release the URLs of those that it need not.
	Hold    []File
	Release []string
	// Ended removes both refs.
	Ended bool
}

// NameIn returns the name in the bucket of a data file that Tarn wrote for the
// table. It goes by the URL's last part, since engines respell the rest.
func NameIn(t *catalog.Table, url string) (name string, ours bool) {
	name = t.Dir.Prefix() + "data/" + path.Base(url)
	_, ours = t.Dir.Parse(name)
	return name, ours
}

// updateBranch takes in what others have removed from main since the tag, and what this commit removes.
func (c *commit) updateBranch(ctx context.Context, stream *Stream, removed []Entry) error {
	if stream == nil {
		return nil
	} else if stream.Ended {
		c.removeRef(StreamBranch)
		return nil
	}
	_, taken, err := Diff(ctx, c.base.Bucket, c.tagged(), c.base.CurrentSnapshot())
	if err != nil {
		return err
	}
	hold := slices.Clone(stream.Hold)
	for _, e := range slices.Concat(taken, removed) {
		if _, ours := NameIn(c.base, e.FilePath()); ours && e.ContentType() == iceberg.EntryContentData {
			hold = append(hold, e.File)
		}
	}
	if len(hold)+len(stream.Release) == 0 {
		return nil
	}
	w, err := c.begin(ctx, c.base.SnapshotByName(StreamBranch))
	if err != nil {
		return err
	}
	if _, err := w.drop(ctx, stream.Release, true); err != nil {
		return err
	}
	if len(hold)+len(w.manifests)+len(w.kept) == 0 {
		c.removeRef(StreamBranch)
		return nil
	}
	return c.publish(ctx, StreamBranch, w, hold, false)
}

// tagged returns the snapshot that the tag names, or main's if there is no tag.
func (c *commit) tagged() *table.Snapshot {
	if s := c.base.SnapshotByName(HeadTag); s != nil {
		return s
	}
	return c.base.CurrentSnapshot()
}

func (c *commit) updateTag(stream *Stream) {
	switch head, exists := c.refs[table.MainBranch]; {
	case stream == nil:
	case stream.Ended || !exists:
		c.removeRef(HeadTag)
	case c.refs[HeadTag] != head:
		c.setRef(HeadTag, table.TagRef, head)
	}
}
