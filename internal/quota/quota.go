// Package quota finds the byte rate that applies to a client, by Kafka's
// precedence, and meters clients against it.
package quota

import (
	"fmt"
	"net/url"
	"strings"
)

// Direction is what a rate limits.
type Direction int

// The directions.
const (
	Produce Direction = iota
	Fetch
)

// Keys are Kafka's names for the rates.
var Keys = [...]string{Produce: "producer_byte_rate", Fetch: "consumer_byte_rate"}

// Rates are bytes a second on each broker, by Direction. Zero is not set.
type Rates [len(Keys)]int64

// Scope says how an entity speaks of users, or of client ids.
type Scope int8

const (
	// Absent: all of them share the quota.
	Absent Scope = iota
	// Default: each that has no quota of its own gets this one.
	Default
	// Named: the one with the name.
	Named
)

// Part is the user or the client id of an entity.
type Part struct {
	Scope Scope
	Name  string
}

// Entity is what a quota is set on.
type Entity struct{ User, Client Part }

// String spells an entity so that ParseEntity reads it, such as "=alice/default" or "/=my+app".
func (e Entity) String() string { return e.User.String() + "/" + e.Client.String() }

func (p Part) String() string {
	return [...]string{Absent: "", Default: "default", Named: "=" + url.QueryEscape(p.Name)}[p.Scope]
}

// ParseEntity is the inverse of String.
func ParseEntity(text string) (e Entity, err error) {
	user, client, _ := strings.Cut(text, "/")
	if e.User, err = parsePart(user); err == nil {
		e.Client, err = parsePart(client)
	}
	return e, err
}

func parsePart(text string) (Part, error) {
	switch escaped, named := strings.CutPrefix(text, "="); {
	case named:
		name, err := url.QueryUnescape(escaped)
		return Part{Named, name}, err
	case text == "default":
		return Part{Scope: Default}, nil
	case text == "":
		return Part{}, nil
	}
	return Part{}, fmt.Errorf("%q is no part of a quota's entity", text)
}

// Table holds the quotas that are set.
type Table map[Entity]Rates

// Share is a rate, and who shares it. The zero Share has no limit.
type Share struct {
	Rate      int64
	direction Direction
	// between has no Default part.
	between Entity
}

// Find returns the share of the most specific entity that sets a rate: the user
// counts before the client id, and a name before a default before neither.
func (t Table) Find(d Direction, user, clientID string) Share {
	if len(t) == 0 {
		return Share{}
	}
	users := [...]Part{{Named, user}, {Scope: Default}, {}}
	clients := [...]Part{{Named, clientID}, {Scope: Default}, {}}
	for _, u := range users {
		for _, c := range clients {
			rate := t[Entity{u, c}][d]
			if rate == 0 {
				continue
			}
			if u.Scope == Default {
				u = users[0]
			}
			if c.Scope == Default {
				c = clients[0]
			}
			return Share{rate, d, Entity{u, c}}
		}
	}
	return Share{}
}
