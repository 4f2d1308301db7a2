package group

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"
)

// matchIntervalMs is how long the matches of a regular expression are reused,
// since finding them means a pass over every topic.
const matchIntervalMs = 1000

// patternKey is what a member's matches depend on: ACLs go by user and host.
type patternKey struct {
	expr   string
	viewer Client
}

func (p *profile) patternKey() patternKey {
	if p.regex == "" {
		return patternKey{}
	}
	return patternKey{p.regex, Client{Host: p.client.Host, User: p.client.User}}
}

// pattern is a regular expression that members subscribe to. Matches are not
// recorded: a new owner finds them again.
type pattern struct {
	regexp    *regexp.Regexp
	matches   []string
	matchedAt int64
}

// compilePattern compiles RE2 syntax, to match whole topic names.
func compilePattern(expr string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(expr)
	if err == nil {
		re.Longest()
	}
	return re, err
}

func (p *pattern) match(cfg *Config, viewer Client) {
	p.matches = nil
	for topic := range cfg.Cluster.Topics() {
		if p.regexp.FindString(topic.Name) == topic.Name && (cfg.Sees == nil || cfg.Sees(viewer, topic.Name)) {
			p.matches = append(p.matches, topic.Name)
		}
	}
}

// index brings names and patterns in line with the members.
func (g *consumerGroup) index() {
	if g.names != nil {
		return
	}
	known := g.patterns
	g.names, g.patterns = map[string]bool{}, map[patternKey]*pattern{}
	for _, member := range g.members {
		for _, name := range member.topics {
			g.names[name] = true
		}
		key := member.patternKey()
		if member.regex == "" || g.patterns[key] != nil {
			continue
		}
		if p := known[key]; p != nil {
			g.patterns[key] = p
		} else if re, err := compilePattern(member.regex); err == nil {
			g.patterns[key] = &pattern{regexp: re}
			g.patterns[key].match(&g.m.cfg, key.viewer)
		}
	}
}

func (g *consumerGroup) topicsOf(member *consumerMember) []string {
	g.index()
	if p := g.patterns[member.patternKey()]; p != nil {
		return slices.Concat(member.topics, p.matches)
	}
	return member.topics
}

// subscriptions returns a set that the caller must not change.
func (g *consumerGroup) subscriptions() map[string]bool {
	g.index()
	if len(g.patterns) == 0 {
		return g.names
	}
	all := maps.Clone(g.names)
	for _, p := range g.patterns {
		for _, name := range p.matches {
			all[name] = true
		}
	}
	return all
}

// hashTopics changes when a subscribed topic appears, grows, goes or is made
// again, or when an expression's matches change.
func (g *consumerGroup) hashTopics(now int64) int64 {
	g.index()
	var sum uint64
	add := func(expr, name string) {
		if topic, ok := g.m.cfg.Cluster.TopicByName(name); ok {
			h := fnv.New64a()
			h.Write(append(binary.BigEndian.AppendUint32(topic.ID[:], uint32(topic.Partitions)), expr...))
			sum += h.Sum64()
		}
	}
	for name := range g.names {
		add("", name)
	}
	for key, p := range g.patterns {
		if p.matchedAt+matchIntervalMs <= now {
			p.matchedAt = now
			p.match(&g.m.cfg, key.viewer)
		}
		for _, name := range p.matches {
			add(key.expr+key.viewer.User+key.viewer.Host, name)
		}
	}
	return int64(sum)
}
