package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tarn/tarn/internal/limits"
)

// Type is a value's type, with the number that DescribeConfigs gives it.
type Type int8

// The types that Tarn's settings have.
const (
	Boolean Type = 1
	String  Type = 2
	Int     Type = 3
	Long    Type = 5
	Double  Type = 6
	List    Type = 7
)

// Value is the kind of value that a key takes, and where in S it goes. Each
// constructor takes a function that finds the field, or nil to check only.
type Value[S any] struct {
	Type Type
	// Allowed describes the legal values for the manual.
	Allowed string
	// set stores text, which is trimmed, and returns its tidy spelling.
	set func(s *S, text string) (string, error)
}

func (v *Value[S]) parse(s *S, text string) (string, error) {
	if len(text) > limits.SettingValue {
		return "", fmt.Errorf("it is longer than %d bytes", limits.SettingValue)
	}
	return v.set(s, strings.TrimSpace(text))
}

func store[S, V any](s *S, field func(*S) *V, v V) {
	if field != nil {
		*field(s) = v
	}
}

// long is a 64-bit number of at least low.
func long[S any](low int64, field func(*S) *int64) Value[S] {
	return number(Long, low, math.MaxInt64, field)
}

// integer is a 32-bit number of at least low.
func integer[S any](low int64, field func(*S) *int64) Value[S] {
	return number(Int, low, math.MaxInt32, field)
}

func number[S any](t Type, low, high int64, field func(*S) *int64) Value[S] {
	allowed := fmt.Sprintf("%d to %d", low, high)
	switch {
	case low == math.MinInt64:
		allowed = "any number"
	case high == math.MaxInt64 || high == math.MaxInt32:
		allowed = fmt.Sprintf("%d or more", low)
	}
	return Value[S]{Type: t, Allowed: allowed, set: func(s *S, text string) (string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil && !errors.Is(err, strconv.ErrRange):
			return "", errors.New("it must be a whole number")
		case n < low || err != nil && n < 0:
			return "", fmt.Errorf("it must be at least %d", low)
		case n > high || err != nil:
			return "", fmt.Errorf("it must be at most %d", high)
		}
		store(s, field, n)
		return strconv.FormatInt(n, 10), nil
	}}
}

// ratio is a number from 0 to 1.
func ratio[S any](field func(*S) *float64) Value[S] {
	return Value[S]{Type: Double, Allowed: "0 to 1", set: func(s *S, text string) (string, error) {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(f) || f < 0 || f > 1 {
			return "", errors.New("it must be a number from 0 to 1")
		}
		store(s, field, f)
		if f == math.Trunc(f) {
			return strconv.FormatFloat(f, 'f', 1, 64), nil // as Java prints it
		}
		return strconv.FormatFloat(f, 'f', -1, 64), nil
	}}
}

func boolean[S any](field func(*S) *bool) Value[S] {
	v := choice(func(s *S, word string) { store(s, field, word == "true") }, "true", "false")
	v.Type = Boolean
	return v
}

// oneOf is one of words, in any case.
func oneOf[S any, W ~string](field func(*S) *W, words ...W) Value[S] {
	return choice(func(s *S, word W) { store(s, field, word) }, words...)
}

// choice is oneOf for a setting that is not stored as its word.
func choice[S any, W ~string](chosen func(*S, W), words ...W) Value[S] {
	names := make([]string, len(words))
	for i, w := range words {
		names[i] = string(w)
	}
	return Value[S]{Type: String, Allowed: "`" + strings.Join(names, "`, `") + "`", set: func(s *S, text string) (string, error) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
		if i < 0 {
			return "", fmt.Errorf("it must be one of %s", strings.Join(names, ", "))
		}
		chosen(s, words[i])
		return names[i], nil
	}}
}

// custom is a value with a grammar of its own: set checks and stores the
// trimmed text, and returns its tidy spelling.
func custom[S any](t Type, allowed string, set func(s *S, text string) (string, error)) Value[S] {
	return Value[S]{Type: t, Allowed: allowed, set: set}
}

// SplitList returns the distinct items of a List value, trimmed and in lower case.
func SplitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var items []string
	seen := map[string]bool{}
	for item := range strings.SplitSeq(text, ",") {
		if item = TidyKey(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items
}
