package registry

import (
	"slices"

	"github.com/tarn/tarn/internal/access"
)

// Shows reports whether the API would give a caller the schema that ByID has just returned.
func (r *Registry) Shows(caller access.Caller, id int32) bool {
	return slices.ContainsFunc(r.known.Load().byID[id], func(u usage) bool { return caller.May(access.Describe, access.Subject(u.subject)) })
}
