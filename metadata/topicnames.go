package metadata

import (
	"fmt"
	"strings"

	"github.com/tarn/tarn/internal/limits"
)

// CheckTopicName applies Kafka's rules. Its error is ErrBadTopicName.
func CheckTopicName(name string) error {
	illegal := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("._-", c)
	}
	switch {
	case name == "" || name == "." || name == "..":
		return refusal{ErrBadTopicName, fmt.Sprintf("a topic cannot be named %q", name)}
	case len(name) > limits.TopicName:
		return refusal{ErrBadTopicName, fmt.Sprintf("a topic's name cannot be longer than %d characters", limits.TopicName)}
	case strings.ContainsFunc(name, illegal):
		return refusal{ErrBadTopicName, fmt.Sprintf("topic name %q has characters other than ASCII letters, digits, '.', '_' and '-'", name)}
	}
	return nil
}

// CheckNewTopicName returns why, going by the mirror, no new topic can have the name.
func (s *Store) CheckNewTopicName(name string) error {
	if err := CheckTopicName(name); err != nil {
		return err
	}
	s.mirror.mu.RLock()
	defer s.mirror.mu.RUnlock()
	if _, taken := s.mirror.names[name]; taken {
		return errExists(name)
	}
	// Clients' metrics spell '.' as '_', so Kafka refuses names that differ only so.
	folded := strings.ReplaceAll(name, ".", "_")
	for other := range s.mirror.names {
		if len(other) == len(name) && strings.ReplaceAll(other, ".", "_") == folded {
			return refusal{ErrBadTopicName, fmt.Sprintf("topic %q collides with topic %q: they differ only by '.' and '_'", name, other)}
		}
	}
	return nil
}

// errExists has Kafka's words, which scripts look for.
func errExists(name string) error {
	return refusal{ErrTopicExists, fmt.Sprintf("Topic '%s' already exists.", name)}
}
