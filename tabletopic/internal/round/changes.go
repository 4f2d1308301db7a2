package round

import (
	"github.com/tarn/tarn/internal/settings"
	"github.com/tarn/tarn/internal/wire"
	"github.com/tarn/tarn/tabletopic/internal/keys"
)

// EncodeChanges returns the bytes of a keyed round's changes. They are apart
// from the round, so that only one step has to read them, and a few at a time.
func EncodeChanges(write settings.TableWrite, changes []keys.Change) []byte {
	var w wire.Writer
	w.Byte(version)
	w.Text(string(write))
	wire.WriteList(&w, changes, func(c *keys.Change, w *wire.Writer) {
		for _, word := range c.Key {
			w.Fixed32(word)
		}
		w.Int(int64(c.File))
		w.Uint(uint64(c.Row))
	})
	return seal(&w)
}

// DecodeChanges is the inverse of EncodeChanges.
func DecodeChanges(data []byte) (settings.TableWrite, []keys.Change, error) {
	in := open("list of changes", data)
	write := settings.TableWrite(in.Text())
	changes := wire.ReadList(in, func(c *keys.Change, in *wire.Reader) {
		*c = keys.Change{Key: keys.ID{in.Fixed32(), in.Fixed32(), in.Fixed32()}, File: int32(in.Int()), Row: uint32(in.Uint())}
	})
	return write, changes, in.Close()
}
