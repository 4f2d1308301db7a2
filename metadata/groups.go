package metadata

import (
	"context"
	"errors"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tarn/tarn/internal/settings"
)

// groupsPrefix + NAME holds the settings of a consumer group that has any.
const groupsPrefix = root + "groups/"

// GroupConfigs returns what was set on a group. Do not change it.
func (s *Store) GroupConfigs(group string) map[string]string {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.groups[group]
}

// GroupSettings returns what follows from GroupConfigs.
func (s *Store) GroupSettings(group string) settings.Group {
	// They were checked when they were stored. What a newer binary stored leaves the defaults.
	parsed, _ := settings.ParseGroup(s.GroupConfigs(group))
	return parsed
}

// ConfiguredGroups returns the groups that have settings, by name.
func (s *Store) ConfiguredGroups() []string {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.mirror.groups))
}

// UpdateGroupConfigs applies change to a group's latest configs, and stores the
// result. It may call change more than once.
func (s *Store) UpdateGroupConfigs(ctx context.Context, group string, change func(map[string]string)) error {
	key := groupsPrefix + group
	for {
		configs := map[string]string{}
		revision, err := s.getJSON(ctx, key, &configs)
		if err != nil {
			return err
		}
		change(configs)
		if configs, err = settings.Groups.Tidy(configs); err != nil {
			return refusal{ErrBadSettings, err.Error()}
		}
		op := putJSON(key, configs)
		if len(configs) == 0 {
			op = clientv3.OpDelete(key)
		}
		if err := s.apply(ctx, "group", []clientv3.Cmp{unchanged(key, revision)}, op); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
