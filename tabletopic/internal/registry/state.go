package registry

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/compat"
)

// The modes of a subject or of the whole registry.
const (
	modeReadWrite = "READWRITE"
	modeReadOnly  = "READONLY"
	modeFrozen    = "READONLY_OVERRIDE" // read-only, whatever each subject says
	modeImport    = "IMPORT"
)

const (
	// global names the entry that holds the settings of the whole registry.
	global = ""
	// latest stands for a subject's highest version.
	latest int32 = -1
)

// visibility says which versions a request sees.
type visibility uint8

const (
	live visibility = 1 << iota
	deleted
	every = live | deleted
)

func (see visibility) shows(v metadata.SchemaVersion) bool {
	if v.Deleted {
		return see&deleted != 0
	}
	return see&live != 0
}

// usage is one version of one subject.
type usage struct {
	subject string
	metadata.SchemaVersion
}

// state is the registry at one moment, indexed. It is immutable.
type state struct {
	*metadata.Schemas
	usages []usage // by subject, then version
	byID   map[int32][]usage
}

func newState(m *metadata.Schemas) *state {
	st := &state{Schemas: m, byID: map[int32][]usage{}}
	for _, name := range slices.Sorted(maps.Keys(m.Subjects)) {
		for _, v := range m.Subjects[name].Versions {
			st.usages = append(st.usages, usage{name, v})
			st.byID[v.ID] = append(st.byID[v.ID], usage{name, v})
		}
	}
	return st
}

// subject returns the named entry, or an empty one. The caller must not change it.
func (st *state) subject(name string) *metadata.Subject {
	if s := st.Subjects[name]; s != nil {
		return s
	}
	return &metadata.Subject{Name: name}
}

// edit returns a copy of the named entry to change and commit.
func (st *state) edit(name string) *metadata.Subject {
	s := *st.subject(name)
	s.Versions = slices.Clone(s.Versions)
	return &s
}

// versions returns the subject's visible versions, in order. There may be none.
func (st *state) versions(name string, see visibility) []metadata.SchemaVersion {
	return slices.DeleteFunc(st.edit(name).Versions, func(v metadata.SchemaVersion) bool { return !see.shows(v) })
}

func (st *state) version(name string, number int32, see visibility) (usage, error) {
	versions := st.versions(name, see)
	if len(versions) == 0 {
		return usage{}, noSubject(name)
	}
	for _, v := range slices.Backward(versions) {
		if v.Number == number || number == latest {
			return usage{name, v}, nil
		}
	}
	return usage{}, noVersion(st.subject(name), number)
}

// find returns a usage that fits, whether deleted or not.
func (st *state) find(fits func(usage) bool) (usage, bool) {
	if i := slices.IndexFunc(st.usages, fits); i >= 0 {
		return st.usages[i], true
	}
	return usage{}, false
}

// match returns the subject's version that holds d. An import can leave several
// with one normal form: the same text wins, then the newest.
func (st *state) match(name string, d *draft, see visibility) (found usage, ok bool) {
	for _, v := range slices.Backward(st.versions(name, see)) {
		if v.Digest == d.digest {
			return usage{name, v}, true
		}
		if v.Normal == d.normal && !ok {
			found, ok = usage{name, v}, true
		}
	}
	return found, ok
}

func (st *state) level(name string) compat.Level {
	return cmp.Or(compat.Level(st.subject(name).Level), compat.Level(st.subject(global).Level), compat.Backward)
}

func (st *state) mode(name string) string {
	if st.subject(global).Mode == modeFrozen {
		return modeFrozen
	}
	return cmp.Or(st.subject(name).Mode, st.subject(global).Mode, modeReadWrite)
}

func (st *state) writable(name string) error {
	if mode := st.mode(name); mode == modeReadOnly || mode == modeFrozen {
		return refuse(codeNotPermitted, "%s is in read-only mode; set its mode to READWRITE first.", describe(name))
	}
	return nil
}

// roomFor refuses a change that would take the registry past its limits.
func (st *state) roomFor(s *metadata.Subject) error {
	if old := st.Subjects[s.Name]; s.Empty() || old != nil && len(s.Versions) <= len(old.Versions) {
		return nil
	}
	if len(s.Versions) > limits.SubjectVersions {
		return refuse(codeNotPermitted, "Subject '%s' has the limit of %d versions; delete old ones permanently.", s.Name, limits.SubjectVersions)
	}
	if len(st.usages)+len(st.Subjects) >= limits.RegistryEntries {
		return refuse(codeNotPermitted, "The registry has the limit of %d subjects and versions; delete some permanently.", limits.RegistryEntries)
	}
	return nil
}

func describe(name string) string {
	if name == global {
		return "The registry"
	}
	return "Subject '" + name + "'"
}

func checkSubject(name string) error {
	if strings.TrimSpace(name) == "" || len(name) > limits.SubjectBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return refuse(codeInvalidSubject, "A subject's name is 1 to %d bytes of UTF-8, not blank, with no control characters.", limits.SubjectBytes)
	}
	return nil
}
