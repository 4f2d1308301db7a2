// Package settings defines what can be set on a topic or a group. One table of
// definitions serves parsing, DescribeConfigs and docs/settings.md.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Definition describes one key of the settings S.
type Definition[S any] struct {
	Key, Default string
	Value[S]
	Doc string
	// Inert keys are checked, stored and reported, and change nothing. Doc says why.
	Inert bool
	// Synonym is the name of the default among a Kafka broker's settings, if it has one.
	Synonym string
	// Effective, if set, gives the value in force, where other settings can decide it.
	Effective func(*S) string
	// Lapses, if set, reports whether other settings make the default empty.
	Lapses func(*S) bool
}

// Schema is all the definitions of the settings S, sorted by key.
type Schema[S any] []Definition[S]

func newSchema[S any](tables ...[]Definition[S]) Schema[S] {
	s := slices.Concat(tables...)
	slices.SortFunc(s, func(a, b Definition[S]) int { return cmp.Compare(a.Key, b.Key) })
	return s
}

// TidyKey returns key as definitions spell it.
func TidyKey(key string) string { return strings.ToLower(strings.TrimSpace(key)) }

// Find returns the definition of key, however it is spaced or cased, or nil.
func (s Schema[S]) Find(key string) *Definition[S] {
	i, ok := slices.BinarySearchFunc(s, TidyKey(key), func(d Definition[S], key string) int { return cmp.Compare(d.Key, key) })
	if !ok {
		return nil
	}
	return &s[i]
}

// Tidy checks each key and value on its own, and returns them in the one
// spelling that is stored and reported.
func (s Schema[S]) Tidy(configs map[string]string) (map[string]string, error) {
	var scratch S
	return s.apply(&scratch, configs)
}

// apply sets configs on into, in key order, so that the same input gives the same error.
func (s Schema[S]) apply(into *S, configs map[string]string) (map[string]string, error) {
	tidy := make(map[string]string, len(configs))
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		d := s.Find(key)
		if d == nil {
			return nil, s.unknown(key)
		}
		if _, twice := tidy[d.Key]; twice {
			return nil, fmt.Errorf("%s is given twice", d.Key)
		}
		value, err := d.parse(into, configs[key])
		if err != nil {
			return nil, fmt.Errorf("invalid value %.200q for %s: %w", configs[key], d.Key, err)
		}
		tidy[d.Key] = value
	}
	return tidy, nil
}

// defaults returns the settings with no key set. An empty default leaves its field zero.
func (s Schema[S]) defaults() (settings S) {
	for _, d := range s {
		if d.Default == "" {
			continue
		}
		if _, err := d.parse(&settings, d.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", d.Key, err))
		}
	}
	return settings
}

// unknown names the key that was probably meant: the one that shares the most with it at both ends.
func (s Schema[S]) unknown(key string) error {
	typed, guess, best := TidyKey(key), "", 0
	for _, d := range s {
		n, head, tail := min(len(typed), len(d.Key)), 0, 0
		for head < n && typed[head] == d.Key[head] {
			head++
		}
		for head+tail < n && typed[len(typed)-1-tail] == d.Key[len(d.Key)-1-tail] {
			tail++
		}
		if shared := head + tail; shared > best && max(len(typed), len(d.Key))-shared <= 3 {
			guess, best = d.Key, shared
		}
	}
	if guess != "" {
		return fmt.Errorf("unknown setting %.200q: did you mean %s?", key, guess)
	}
	return fmt.Errorf("unknown setting %.200q", key)
}

// Reported returns the value in force, for settings parsed from the tidy configs.
func (d *Definition[S]) Reported(settings *S, configs map[string]string) string {
	if d.Effective != nil {
		if value := d.Effective(settings); value != "" {
			return value
		}
	}
	if value, set := configs[d.Key]; set {
		return value
	}
	if d.Lapses != nil && d.Lapses(settings) {
		return ""
	}
	return d.Default
}
