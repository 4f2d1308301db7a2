package registry

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/tarn/tarn/metadata"
)

// deleteSubject hides all versions, or, once they are hidden, removes them for good.
func (r *Registry) deleteSubject(ctx context.Context, subject string, permanent bool) ([]int32, error) {
	return r.delete(ctx, subject, permanent, true, func(st *state) ([]metadata.SchemaVersion, error) {
		all, visible := st.versions(subject, every), st.versions(subject, live)
		switch {
		case len(all) == 0:
			return nil, noSubject(subject)
		case permanent && len(visible) > 0:
			return nil, refuse(codeSubjectNotDeleted, "Subject '%s' must be soft-deleted before it is deleted permanently.", subject)
		case permanent:
			return all, nil
		case len(visible) == 0:
			return nil, refuse(codeSubjectDeleted, "Subject '%s' is soft-deleted already; add permanent=true to remove it.", subject)
		}
		return visible, nil
	})
}

func (r *Registry) deleteVersion(ctx context.Context, subject string, number int32, permanent bool) ([]int32, error) {
	return r.delete(ctx, subject, permanent, false, func(st *state) ([]metadata.SchemaVersion, error) {
		see := every
		if number == latest && !permanent {
			see = live
		}
		u, err := st.version(subject, number, see)
		switch {
		case err != nil:
			return nil, err
		case permanent && !u.Deleted:
			return nil, refuse(codeVersionNotDeleted, "Version %d of subject '%s' must be soft-deleted before it is deleted permanently.", u.Number, subject)
		case !permanent && u.Deleted:
			return nil, refuse(codeVersionDeleted, "Version %d of subject '%s' is soft-deleted already; add permanent=true to remove it.", u.Number, subject)
		}
		return []metadata.SchemaVersion{u.SchemaVersion}, nil
	})
}

// delete returns the numbers of the versions that pick chose. A whole subject
// takes its settings with it, but a soft delete leaves the mode, so that an
// import can reproduce deleted subjects and go on.
func (r *Registry) delete(ctx context.Context, subject string, permanent, whole bool, pick func(*state) ([]metadata.SchemaVersion, error)) (numbers []int32, err error) {
	var objects []uuid.UUID
	err = r.change(ctx, func(st *state) (*metadata.Subject, error) {
		if err := st.writable(subject); err != nil {
			return nil, err
		}
		picked, err := pick(st)
		if err != nil {
			return nil, err
		}
		numbers, objects = nil, nil
		for _, v := range picked {
			numbers, objects = append(numbers, v.Number), append(objects, v.Object)
		}
		goes := func(v metadata.SchemaVersion) bool { return slices.Contains(numbers, v.Number) }
		referrers, err := r.referrers(ctx, st, subject, picked)
		if err != nil {
			return nil, err
		}
		for _, u := range referrers {
			if u.subject != subject || !goes(u.SchemaVersion) {
				return nil, refuse(codeReferenced, "Version %d of subject '%s' refers to what would be deleted; delete that first.", u.Number, u.subject)
			}
		}
		s := st.edit(subject)
		if permanent {
			s.Versions = slices.DeleteFunc(s.Versions, goes)
		}
		for i, v := range s.Versions {
			s.Versions[i].Deleted = v.Deleted || goes(v)
		}
		if whole {
			s.Level, s.Normalize = "", false
		}
		if whole && permanent {
			s.Mode = ""
		}
		return s, nil
	})
	if err == nil && permanent {
		r.release(ctx, objects...)
	}
	return numbers, err
}

// referrers returns the live versions that refer directly to one of the
// subject's given versions. etcd knows the ids that they refer to; only their
// documents say under which subject.
func (r *Registry) referrers(ctx context.Context, st *state, subject string, targets []metadata.SchemaVersion) ([]usage, error) {
	ids, numbers := map[int32]bool{}, map[int32]bool{}
	for _, v := range targets {
		ids[v.ID], numbers[v.Number] = true, true
	}
	var found []usage
	for _, u := range st.usages {
		if u.Deleted || !slices.ContainsFunc(u.Refers, func(id int32) bool { return ids[id] }) {
			continue
		}
		d, err := r.load(ctx, u.SchemaVersion)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(d.References, func(ref reference) bool { return ref.Subject == subject && numbers[ref.Version] }) {
			found = append(found, u)
		}
	}
	return found, nil
}
