package columns

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/tabletopic/internal/codec"
)

// originPrefix and a field id name the table property that holds the column's
// origin. A column that is simply named after its field has none.
const originPrefix = "tarn.column."

// origin says which fields of the records a column holds.
type origin struct {
	// Keys are the field's identity, then its other ones.
	Keys []string `json:"keys"`
	// Name is the field's name in the schema of this Rank. Only a higher rank
	// renames the column, so that interleaved versions do not take turns.
	Name string `json:"name"`
	Rank int    `json:"rank,omitempty"`
	Own  bool   `json:"own,omitempty"`
}

// Draft is a table's schema, with the changes that some types need of it. It
// only adds, widens and renames: no column is ever dropped or narrowed.
type Draft struct {
	base    *iceberg.Schema
	root    *Column
	lastID  int
	origins map[int]origin
	// taken are the names of partition fields, which no new column may have. Old specs
	// count too: Iceberg's Java library binds them all to the current schema when it loads a table.
	taken []string

	changed    bool
	properties iceberg.Properties
}

// NewDraft starts from a table as it is.
func NewDraft(s *iceberg.Schema, lastID int, specs []iceberg.PartitionSpec, properties iceberg.Properties) *Draft {
	d := &Draft{base: s, root: rootOf(s), lastID: lastID, origins: map[int]origin{}, properties: iceberg.Properties{}}
	for _, spec := range specs {
		for _, f := range spec.Fields() {
			d.taken = append(d.taken, f.Name)
		}
	}
	d.readOrigins(d.root, properties)
	return d
}

func (d *Draft) readOrigins(c *Column, properties iceberg.Properties) {
	var o origin
	if text, ok := properties[originPrefix+strconv.Itoa(c.ID)]; ok && json.Unmarshal([]byte(text), &o) == nil && len(o.Keys) > 0 {
		d.origins[c.ID] = o
	}
	for _, child := range c.Children {
		d.readOrigins(child, properties)
	}
}

func (d *Draft) origin(c *Column) origin {
	if o, ok := d.origins[c.ID]; ok {
		return o
	}
	return origin{Keys: []string{c.Name}, Name: c.Name, Own: slices.Contains(ownNames, c.Name)}
}

func (d *Draft) setOrigin(c *Column, o origin) {
	d.changed = true
	if _, had := d.origins[c.ID]; had || len(o.Keys) > 1 || o.Keys[0] != c.Name {
		text, _ := json.Marshal(o) // strings and numbers always marshal
		d.origins[c.ID], d.properties[originPrefix+strconv.Itoa(c.ID)] = o, string(text)
	}
}

// Changed reports whether the table must change before it can take what was placed.
func (d *Draft) Changed() bool { return d.changed }

// Result returns the new schema, its last column id, and the properties to set with it.
func (d *Draft) Result() (*iceberg.Schema, int, iceberg.Properties) {
	fields := d.root.icebergField().Type.(*iceberg.StructType).FieldList
	return iceberg.NewSchemaWithIdentifiers(d.base.ID, d.base.IdentifierFieldIDs, fields...), d.lastID, d.properties
}

// Place gives every field of the struct t a column, and returns their ids in
// the order that Bind takes. A later schema has a higher rank. After an error
// the draft is as it was.
func (d *Draft) Place(t *codec.Type, rank int) ([]int, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	next := *d
	next.root, next.origins, next.properties = d.root.clone(), maps.Clone(d.origins), maps.Clone(d.properties)
	var ids []int
	next.placeFields(next.root, t, rank, &ids)
	if next.lastID > d.lastID && next.root.countLeaves() > limits.TableColumns {
		return nil, fmt.Errorf("the table would have more than %d columns", limits.TableColumns)
	}
	*d = next
	return ids, nil
}

func (d *Draft) place(c *Column, t *codec.Type, rank int, ids *[]int) {
	switch t.Kind {
	case codec.Struct:
		d.placeFields(c, t, rank, ids)
		if len(c.Children) == 0 {
			c.Children = []*Column{d.newColumn(placeholderName, codec.Of(codec.Boolean))}
		}
	case codec.List:
		d.place(c.Children[0], t.Elem, rank, ids)
	case codec.Map:
		d.place(c.Children[1], t.Elem, rank, ids)
	default:
		if !c.holds(t) {
			c.Kind, c.Precision, d.changed = t.Kind, t.Precision, true
		}
	}
}

func (d *Draft) placeFields(parent *Column, t *codec.Type, rank int, ids *[]int) {
	byKey := map[string][]*Column{}
	for _, c := range parent.Children {
		for _, key := range d.origin(c).Keys {
			byKey[key] = append(byKey[key], c)
		}
	}
	found, used := make([]*Column, len(t.Fields)), map[*Column]bool{}
	claim := func(i int, key string, primary bool) {
		f := &t.Fields[i]
		for _, c := range byKey[key] {
			if o := d.origin(c); found[i] == nil && !used[c] && o.Own == f.Own && (!primary || o.Keys[0] == key) && c.admits(f.Type) {
				found[i], used[c] = c, true
			}
		}
	}
	// Identities go first, so that no alias takes a column from the field that it was made for.
	for _, primary := range []bool{true, false} {
		for i := range t.Fields {
			claim(i, t.Fields[i].Identity(), primary)
		}
	}
	for i := range t.Fields {
		for _, alias := range t.Fields[i].Aliases {
			claim(i, alias, false)
		}
	}

	// Renames go before additions, which may want a name that a rename gives up.
	for i, c := range found {
		if c != nil {
			d.refresh(parent, c, &t.Fields[i], rank)
		}
	}
	for i, c := range found {
		f := &t.Fields[i]
		if c == nil {
			retyped := slices.ContainsFunc(byKey[f.Identity()], func(c *Column) bool { return !used[c] && d.origin(c).Own == f.Own })
			c = d.add(parent, f, rank, retyped)
		}
		*ids = append(*ids, c.ID)
		d.place(c, f.Type, rank, ids)
	}
}

func withKeys(keys []string, f *codec.Field) []string {
	keys = slices.Clip(keys)
	for _, key := range append([]string{f.Identity()}, f.Aliases...) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// refresh teaches a column the field's new keys and name.
func (d *Draft) refresh(parent, c *Column, f *codec.Field, rank int) {
	o := d.origin(c)
	known := len(o.Keys)
	o.Keys = withKeys(o.Keys, f)
	rename := f.Name != o.Name && rank > o.Rank
	if rename {
		c.Name, o.Name, o.Rank = d.freeName(parent, c, f.Name, f.Own), f.Name, rank
	}
	if rename || len(o.Keys) > known {
		d.setOrigin(c, o)
	}
}

// add makes a column. If the field has one already, of a type that cannot be
// widened to the new one, this one's name ends in its type.
func (d *Draft) add(parent *Column, f *codec.Field, rank int, retyped bool) *Column {
	name := f.Name
	if retyped {
		name += "_" + string(f.Type.Kind)
	}
	c := d.newColumn(d.freeName(parent, nil, name, f.Own), f.Type)
	c.field.Doc = f.Doc
	d.setOrigin(c, origin{Keys: withKeys(nil, f), Name: f.Name, Rank: rank, Own: f.Own})

	at := len(parent.Children)
	for !f.Own && at > 0 && d.origin(parent.Children[at-1]).Own {
		at-- // the record's fields come first
	}
	parent.Children = slices.Insert(parent.Children, at, c)
	return c
}

// newColumn leaves the fields of structs to placeFields.
func (d *Draft) newColumn(name string, t *codec.Type) *Column {
	d.lastID++
	d.changed = true
	c := &Column{ID: d.lastID, Name: name, Kind: t.Kind, Precision: t.Precision, Scale: t.Scale, Size: t.Size}
	switch t.Kind {
	case codec.List:
		c.Children = []*Column{d.newColumn("element", t.Elem)}
	case codec.Map:
		c.Children = []*Column{d.newColumn("key", t.Key), d.newColumn("value", t.Elem)}
	}
	return c
}

// Fields returns the type that the table's columns stand for, by the names that
// the records use, without Tarn's own. Of two columns for one field, it takes the newer.
func (d *Draft) Fields() *codec.Type { return d.typeOf(d.root) }

func (d *Draft) typeOf(c *Column) *codec.Type {
	switch c.Kind {
	case codec.List:
		return codec.ListOf(d.typeOf(c.Children[0]))
	case codec.Map:
		return codec.MapOf(d.typeOf(c.Children[0]), d.typeOf(c.Children[1]))
	}
	t := &codec.Type{Kind: c.Kind, Precision: c.Precision, Scale: c.Scale, Size: c.Size}
	newest := map[string]int{}
	for _, child := range c.Children {
		if o := d.origin(child); !o.Own && child.fromJSON() {
			newest[o.Keys[0]] = max(newest[o.Keys[0]], child.ID)
		}
	}
	for _, child := range c.Children {
		if key := d.origin(child).Keys[0]; newest[key] == child.ID {
			t.Fields = append(t.Fields, codec.Field{Name: key, Type: d.typeOf(child)})
		}
	}
	return t
}

// fromJSON is false for a column that somebody else added, and no JSON value could fill.
func (c *Column) fromJSON() bool {
	switch c.Kind {
	case codec.List:
		return c.Children[0].fromJSON()
	case codec.Map:
		return c.Children[0].Kind == codec.String && c.Children[1].fromJSON()
	default:
		return c.Kind != ""
	}
}

// holds reports whether the leaf can store every value of t.
func (c *Column) holds(t *codec.Type) bool {
	if c.Kind == t.Kind {
		return c.Size == t.Size && c.Scale == t.Scale && c.Precision >= t.Precision
	}
	return c.Kind == codec.Long && t.Kind == codec.Int || c.Kind == codec.Double && t.Kind == codec.Float
}

// admits reports whether c holds t, or will after a change that Iceberg allows.
func (c *Column) admits(t *codec.Type) bool {
	switch {
	case c.Kind != t.Kind:
		return c.holds(t) || c.Kind == codec.Int && t.Kind == codec.Long || c.Kind == codec.Float && t.Kind == codec.Double
	case c.Kind == codec.List:
		return c.Children[0].admits(t.Elem)
	case c.Kind == codec.Map:
		return c.Children[0].holds(t.Key) && c.Children[1].admits(t.Elem)
	default:
		return c.Size == t.Size && c.Scale == t.Scale
	}
}
