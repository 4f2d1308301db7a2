package metadata

// groupsPrefix + NAME holds the settings of a consumer group that has any.
const groupsPrefix = root + "groups/"

// GroupConfigs returns what was set on a group. Do not change it.
func (s *Store) GroupConfigs(group string) map[string]string {
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	return s.mirror.groups[group]
}
