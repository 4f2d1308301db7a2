package registry

import (
	"context"
	"slices"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/metadata"
)

func (r *Registry) listSubjects(ctx context.Context, q *request) (any, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, u := range lastOfEachSubject(st.listed(q)) {
		if q.visibility() != deleted || len(st.versions(u.subject, live)) == 0 {
			names = append(names, u.subject)
		}
	}
	return page(q, names)
}

func (r *Registry) listVersions(ctx context.Context, q *request) (any, error) {
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := st.version(q.subject, latest, q.visibility()|live); err != nil {
		return nil, err
	}
	var numbers []int32
	for _, v := range st.versions(q.subject, q.visibility()) {
		numbers = append(numbers, v.Number)
	}
	return page(q, numbers)
}

// named returns the version that the path names.
func (r *Registry) named(ctx context.Context, q *request, see visibility) (*state, usage, error) {
	number, err := q.version()
	if err != nil {
		return nil, usage{}, err
	}
	st, err := r.current(ctx)
	if err != nil {
		return nil, usage{}, err
	}
	u, err := st.version(q.subject, number, see)
	return st, u, err
}

func (r *Registry) getVersion(ctx context.Context, q *request) (any, error) {
	_, u, err := r.named(ctx, q, q.visibility())
	if err != nil {
		return nil, err
	}
	return r.show(ctx, q, u)
}

func (r *Registry) listReferrers(ctx context.Context, q *request) (any, error) {
	st, target, err := r.named(ctx, q, every)
	if err != nil {
		return nil, err
	}
	referrers, err := r.referrers(ctx, st, q.subject, []metadata.SchemaVersion{target.SchemaVersion})
	if err != nil {
		return nil, err
	}
	var ids []int32
	for _, u := range q.visible(referrers) {
		ids = append(ids, u.ID)
	}
	slices.Sort(ids)
	return page(q, slices.Compact(ids))
}

func (r *Registry) addVersion(ctx context.Context, q *request) (any, error) {
	sub, err := q.submission()
	if err != nil {
		return nil, err
	}
	// Ids are the whole registry's: a chosen one could use them up, or give old records a new meaning.
	if sub.wantsID() {
		if err := access.From(ctx).Check(access.AlterConfigs, access.Cluster); err != nil {
			return nil, refuse(codeForbidden, "To choose a schema's id: %v", err)
		}
	}
	u, err := r.register(ctx, q.subject, sub)
	return map[string]int32{"id": u.ID}, err
}

func (r *Registry) lookUp(ctx context.Context, q *request) (any, error) {
	sub, err := q.submission()
	if err != nil {
		return nil, err
	}
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := st.version(q.subject, latest, q.visibility()); err != nil {
		return nil, err
	}
	d, err := r.prepare(ctx, st, sub, every)
	if err != nil {
		return nil, err
	}
	u, ok := st.match(q.subject, d, q.visibility())
	if !ok {
		return nil, refuse(codeNoSchema, "Schema not found in subject '%s'.", q.subject)
	}
	return r.show(ctx, q, u)
}

func (r *Registry) removeSubject(ctx context.Context, q *request) (any, error) {
	return r.deleteSubject(ctx, q.subject, q.flag("permanent"))
}

func (r *Registry) removeVersion(ctx context.Context, q *request) (any, error) {
	number, err := q.version()
	if err != nil {
		return nil, err
	}
	numbers, err := r.deleteVersion(ctx, q.subject, number, q.flag("permanent"))
	if err != nil {
		return nil, err
	}
	return numbers[0], nil
}

// testCompatibility compares with the path's version, or else as registering would.
func (r *Registry) testCompatibility(ctx context.Context, q *request) (any, error) {
	sub, err := q.submission()
	if err != nil {
		return nil, err
	}
	st, err := r.current(ctx)
	if err != nil {
		return nil, err
	}
	against := st.predecessors(q.subject)
	if q.PathValue("version") != "" {
		number, err := q.version()
		if err != nil {
			return nil, err
		}
		// A subject with no versions accepts anything as its first.
		if u, err := st.version(q.subject, number, live); err == nil {
			against = []metadata.SchemaVersion{u.SchemaVersion}
		} else if number != latest {
			return nil, noVersion(st.subject(q.subject), number)
		}
	}
	d, err := r.prepare(ctx, st, sub, live)
	if err != nil {
		return nil, err
	}
	reasons, err := r.conflicts(ctx, st.level(q.subject), d, against)
	body := map[string]any{"is_compatible": len(reasons) == 0}
	if q.flag("verbose") {
		body["messages"] = append([]string{}, reasons...)
	}
	return body, err
}
