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

func (p *pattern) match(cluster Cluster) {
	p.matches = nil
	for topic := range cluster.Topics() {
		if p.regexp.FindString(topic.Name) == topic.Name {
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
	g.names, g.patterns = map[string]bool{}, map[string]*pattern{}
	for _, member := range g.members {
		for _, name := range member.topics {
			g.names[name] = true
		}
		if member.regex == "" || g.patterns[member.regex] != nil {
			continue
		}
		if p := known[member.regex]; p != nil {
			g.patterns[member.regex] = p
		} else if re, err := compilePattern(member.regex); err == nil {
			g.patterns[member.regex] = &pattern{regexp: re}
			g.patterns[member.regex].match(g.m.cfg.Cluster)
		}
	}
}

func (g *consumerGroup) topicsOf(member *consumerMember) []string {
	g.index()
	if p := g.patterns[member.regex]; p != nil {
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
	for expr, p := range g.patterns {
		if p.matchedAt+matchIntervalMs <= now {
			p.matchedAt = now
			p.match(g.m.cfg.Cluster)
		}
		for _, name := range p.matches {
			add(expr, name)
		}
	}
	return int64(sum)
}
