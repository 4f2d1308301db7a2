package admin

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn/tarn/internal/access"
	"github.com/tarn/tarn/internal/limits"
	"github.com/tarn/tarn/internal/quota"
	"github.com/tarn/tarn/internal/settings"
)

// Kafka's types of entity. Tarn has no quotas by address.
const (
	userEntity   = "user"
	clientEntity = "client-id"
	ipEntity     = "ip"
)

// DescribeClientQuotas lists the entities that pass a filter, with their rates.
func (a *Admin) DescribeClientQuotas(ctx context.Context, req *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	resp := req.ResponseKind().(*kmsg.DescribeClientQuotasResponse)
	filter, err := parseQuotaFilter(req)
	if resp.ErrorCode, resp.ErrorMessage = outcome(err); err != nil {
		return resp
	}
	a.refresh(ctx)
	resp.ErrorMessage, resp.Entries = new(""), []kmsg.DescribeClientQuotasResponseEntry{} // as Kafka sends them
	all := a.Store.Quotas()
	maps.DeleteFunc(all, func(e quota.Entity, _ quota.Rates) bool { return !filter.passes(e) })
	for _, e := range slices.SortedFunc(maps.Keys(all), func(a, b quota.Entity) int { return cmp.Compare(a.String(), b.String()) }) {
		entry := kmsg.DescribeClientQuotasResponseEntry{Entity: slices.Concat(describePart(clientEntity, e.Client), describePart(userEntity, e.User))}
		for d, rate := range all[e] {
			if rate != 0 {
				entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: quota.Keys[d], Value: float64(rate)})
			}
		}
		resp.Entries = append(resp.Entries, entry)
	}
	return resp
}

func describePart(kind string, p quota.Part) []kmsg.DescribeClientQuotasResponseEntryEntity {
	switch p.Scope {
	case quota.Named:
		return []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: kind, Name: &p.Name}}
	case quota.Default:
		return []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: kind}}
	}
	return nil
}

type quotaFilter struct {
	byType map[string]kmsg.DescribeClientQuotasRequestComponent
	// strict passes no entity that has a part which the filter does not mention.
	strict bool
}

func parseQuotaFilter(req *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{map[string]kmsg.DescribeClientQuotasRequestComponent{}, req.Strict}
	for _, c := range req.Components {
		switch _, repeated := f.byType[c.EntityType]; {
		case c.EntityType == "" || repeated:
			return f, refuse(kerr.InvalidRequest, "each component of the filter needs an entity type of its own")
		case c.EntityType != userEntity && c.EntityType != clientEntity && c.EntityType != ipEntity:
			return f, refuse(kerr.UnsupportedVersion, "unknown entity type %.50q", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return f, refuse(kerr.InvalidRequest, "unknown match type %d", c.MatchType)
		case (c.Match != nil) != (c.MatchType == kmsg.QuotasMatchTypeExact):
			return f, refuse(kerr.InvalidRequest, "an exact match needs a name, and no other match takes one")
		}
		f.byType[c.EntityType] = c
	}
	if _, byAddress := f.byType[ipEntity]; byAddress && len(f.byType) > 1 {
		return f, refuse(kerr.InvalidRequest, "a filter by ip can have no other component")
	}
	return f, nil
}

func (f quotaFilter) passes(e quota.Entity) bool {
	return f.passesPart(userEntity, e.User) && f.passesPart(clientEntity, e.Client) && f.passesPart(ipEntity, quota.Part{})
}

func (f quotaFilter) passesPart(kind string, p quota.Part) bool {
	switch c, mentioned := f.byType[kind]; {
	case !mentioned:
		return !f.strict || p.Scope == quota.Absent
	case c.MatchType == kmsg.QuotasMatchTypeAny:
		return p.Scope != quota.Absent
	default:
		return p == partOf(c.Match)
	}
}

func partOf(name *string) quota.Part {
	if name == nil {
		return quota.Part{Scope: quota.Default}
	}
	return quota.Part{Scope: quota.Named, Name: *name}
}

// AlterClientQuotas sets and removes rates. An entity's changes apply whole or not at all.
func (a *Admin) AlterClientQuotas(ctx context.Context, req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	ctx, cancel := within(ctx, untimedMillis)
	defer cancel()
	_, repeated := distinct(req.Entries, func(e kmsg.AlterClientQuotasRequestEntry) quota.Entity {
		entity, _ := parseEntity(e.Entity)
		return entity
	})
	resp := req.ResponseKind().(*kmsg.AlterClientQuotasResponse)
	resp.Entries = make([]kmsg.AlterClientQuotasResponseEntry, len(req.Entries))
	each(len(req.Entries), func(i int) {
		entity, err := parseEntity(req.Entries[i].Entity)
		if err == nil && repeated[entity] {
			err = refuse(kerr.InvalidRequest, "the request names the entity twice")
		} else if err == nil {
			err = a.alterQuota(ctx, entity, req.Entries[i].Ops, req.ValidateOnly)
		}
		code, message := outcome(err)
		resp.Entries[i] = QuotaResult(req.Entries[i], code, message)
	})
	return resp
}

// QuotaResult answers one entry of AlterClientQuotas.
func QuotaResult(e kmsg.AlterClientQuotasRequestEntry, code int16, message *string) kmsg.AlterClientQuotasResponseEntry {
	result := kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message}
	for _, part := range e.Entity {
		result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
	}
	return result
}

// parseEntity returns the zero Entity with an error.
func parseEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e quota.Entity, _ error) {
	byType := map[string]*quota.Part{userEntity: &e.User, clientEntity: &e.Client}
	for _, part := range parts {
		switch into := byType[part.Type]; {
		case into == nil:
			return quota.Entity{}, refuse(kerr.InvalidRequest, "Tarn has quotas by %s and %s, not by %.50q", userEntity, clientEntity, part.Type)
		case into.Scope != quota.Absent:
			return quota.Entity{}, refuse(kerr.InvalidRequest, "the entity has two parts of type %s", part.Type)
		case part.Name != nil && (*part.Name == "" || len(*part.Name) > limits.ACLNameBytes):
			return quota.Entity{}, refuse(kerr.InvalidRequest, "the %s must have 1 to %d bytes, or be null for the default", part.Type, limits.ACLNameBytes)
		default:
			*into = partOf(part.Name)
		}
	}
	if len(parts) == 0 {
		return e, refuse(kerr.InvalidRequest, "the entity names neither a user nor a client id")
	}
	return e, nil
}

func (a *Admin) alterQuota(ctx context.Context, entity quota.Entity, ops []kmsg.AlterClientQuotasRequestEntryOp, validateOnly bool) error {
	_, repeated := distinct(ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return settings.TidyKey(op.Key) })
	changes := map[int]int64{}
	for _, op := range ops {
		key := settings.TidyKey(op.Key)
		switch d := slices.Index(quota.Keys[:], key); {
		case repeated[key]:
			return refuse(kerr.InvalidRequest, "the request names quota %.100q twice", op.Key)
		case op.Remove && d < 0: // it is not set
		case op.Remove:
			changes[d] = 0
		case d < 0:
			return refuse(kerr.InvalidRequest, "Tarn has the quotas %s, not %.100q", strings.Join(quota.Keys[:], " and "), op.Key)
		case op.Value < 1 || op.Value > math.MaxInt64 || op.Value != math.Trunc(op.Value):
			return refuse(kerr.InvalidRequest, "%s must be a whole number of bytes, from 1, not %v", key, op.Value)
		default:
			// Java's largest long, which stands for no limit, arrives rounded up.
			changes[d] = int64(min(op.Value, math.Nextafter(math.MaxInt64, 0)))
		}
	}
	if validateOnly || len(changes) == 0 {
		return nil
	}
	var after quota.Rates
	err := a.Store.UpdateQuota(ctx, entity, func(rates *quota.Rates) {
		for d, rate := range changes {
			rates[d] = rate
		}
		after = *rates
	})
	audit(ctx, err, access.Cluster, "set the quotas of user/client-id %s: %s=%d %s=%d",
		entity, quota.Keys[quota.Produce], after[quota.Produce], quota.Keys[quota.Fetch], after[quota.Fetch])
	return err
}
