package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tarn/tarn/metadata"
	"github.com/tarn/tarn/tabletopic/internal/registry/compat"
)

type configBody struct {
	Level     compat.Level `json:"compatibilityLevel"`
	Normalize bool         `json:"normalize,omitempty"`
}

type modeBody struct {
	Mode string `json:"mode"`
}

func (st *state) config(subject string, inherit bool) (configBody, error) {
	s := st.subject(subject)
	if subject != global && !inherit && s.Level == "" && !s.Normalize {
		return configBody{}, refuse(codeNoSubjectConfig, "Subject '%s' has no compatibility level of its own.", subject)
	}
	return configBody{st.level(subject), s.Normalize || inherit && st.subject(global).Normalize}, nil
}

func (r *Registry) getConfig(ctx context.Context, q *request) (any, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	return st.config(q.subject, q.flag("defaultToGlobal"))
}

func (r *Registry) putConfig(ctx context.Context, q *request) (any, error) {
	var body map[string]any
	if err := q.decode(&body); err != nil {
		return nil, err
	}
	var level compat.Level
	var normalize *bool
	echo := map[string]any{}
	for key, value := range body {
		text, _ := value.(string)
		flag, isFlag := value.(bool)
		switch {
		case value == nil:
		case key == "compatibility", key == "compatibilityLevel": // the second is how GET spells it
			var err error
			if level, err = compat.ParseLevel(text); err != nil {
				return nil, refuse(codeInvalidLevel, "%v", err)
			}
			echo["compatibility"] = level
		case key == "normalize" && isFlag:
			normalize, echo[key] = &flag, flag
		case value != "" && value != false:
			return nil, refuse(codeNotPermitted, `Tarn's registry does not support the setting %q; it has "compatibility" and "normalize" (true or false).`, key)
		}
	}
	if len(echo) == 0 {
		return nil, refuse(codeInvalidLevel, `The request sets neither "compatibility" nor "normalize".`)
	}
	return echo, r.change(ctx, func(st *state) (*metadata.Subject, error) {
		s := st.edit(q.subject)
		s.Level = cmp.Or(string(level), s.Level)
		if normalize != nil {
			s.Normalize = *normalize
		}
		return s, st.writable(q.subject)
	})
}

// resetConfig answers with the settings that it removed.
func (r *Registry) resetConfig(ctx context.Context, q *request) (any, error) {
	var old configBody
	err := r.change(ctx, func(st *state) (_ *metadata.Subject, err error) {
		if old, err = st.config(q.subject, false); err != nil {
			return nil, refuse(codeNoSubject, "%v", err)
		}
		s := st.edit(q.subject)
		s.Level, s.Normalize = "", false
		return s, st.writable(q.subject)
	})
	return old, err
}

func (st *state) ownMode(subject string) (modeBody, error) {
	if subject != global && st.subject(subject).Mode == "" {
		return modeBody{}, refuse(codeNoSubjectMode, "Subject '%s' has no mode of its own.", subject)
	}
	return modeBody{cmp.Or(st.subject(subject).Mode, modeReadWrite)}, nil
}

func (r *Registry) getMode(ctx context.Context, q *request) (any, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	if q.flag("defaultToGlobal") {
		return modeBody{st.mode(q.subject)}, nil
	}
	return st.ownMode(q.subject)
}

func (r *Registry) putMode(ctx context.Context, q *request) (any, error) {
	var body modeBody
	if err := q.decode(&body); err != nil {
		return nil, err
	}
	mode, modes := strings.ToUpper(strings.TrimSpace(body.Mode)), []string{modeReadWrite, modeReadOnly, modeFrozen, modeImport}
	if !slices.Contains(modes, mode) {
		return nil, refuse(codeInvalidMode, "Mode %q is not one of %v.", body.Mode, modes)
	}
	return modeBody{mode}, r.change(ctx, func(st *state) (*metadata.Subject, error) {
		if mode == modeImport && st.mode(q.subject) != modeImport && !q.flag("force") {
			if _, used := st.find(func(u usage) bool { return !u.Deleted && (q.subject == global || u.subject == q.subject) }); used {
				return nil, refuse(codeNotPermitted, "%s has schemas already; add force=true to import beside them.", describe(q.subject))
			}
		}
		s := st.edit(q.subject)
		s.Mode = mode
		return s, nil
	})
}

// resetMode answers with the mode that it removed.
func (r *Registry) resetMode(ctx context.Context, q *request) (any, error) {
	var old modeBody
	err := r.change(ctx, func(st *state) (_ *metadata.Subject, err error) {
		if old, err = st.ownMode(q.subject); err != nil {
			return nil, refuse(codeNoSubject, "%v", err)
		}
		s := st.edit(q.subject)
		s.Mode = ""
		return s, nil
	})
	return old, err
}
