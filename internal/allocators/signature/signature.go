// Package signature reads how an allocator's functions are written in a table or a config. It needs no operating system.
package signature

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"nativehook/internal/event"
)

// mostArguments is how far a client looks, in registers and on the stack.
const mostArguments = 16

// Parse reads "name(argument, ...)". Without parentheses, the shape has only its role.
func Parse(text string, role event.Role) (name string, shape event.Shape, err error) {
	shape.Role = role
	name, rest, hasList := strings.Cut(strings.TrimSpace(text), "(")
	name = strings.TrimSpace(name)
	list, isClosed := strings.CutSuffix(rest, ")")
	if hasList && !isClosed {
		return name, shape, fmt.Errorf("the arguments of %s do not end with a parenthesis", name)
	}
	if strings.TrimSpace(list) == "" {
		return name, shape, nil
	}
	words := strings.Split(list, ",")
	if len(words) > mostArguments {
		return name, shape, fmt.Errorf("%s has more than %d arguments", name, mostArguments)
	}
	places := map[string]*uint8{"ptr": &shape.Block, "size": &shape.Size, "count": &shape.Count, "alignment": &shape.Alignment, "extra": &shape.Extra}
	for i, word := range words {
		word = strings.ToLower(strings.TrimSpace(word))
		place := places[word]
		switch {
		case word == "_":
		case place == nil:
			return name, shape, fmt.Errorf("argument %d of %s is %q, and not size, count, ptr or _", i+1, name, word)
		case *place != 0:
			return name, shape, fmt.Errorf("%s has two arguments called %s", name, word)
		default:
			*place = uint8(i + 1)
		}
	}
	return name, shape, nil
}

// A Pool is a pair of the program's own functions that hand out blocks and take them back.
type Pool struct{ Allocate, Release PoolFunction }

// A PoolFunction is named by its symbol, or as in a report: "shop::Arena::take".
type PoolFunction struct {
	Name  string
	Shape event.Shape
}

var (
	// loneColon is not part of a "::".
	loneColon    = regexp.MustCompile(`^((?:[^:]|::)*):((?:[^:]|::)*)$`)
	functionName = regexp.MustCompile(`^[\w$]+(::[\w$]+)*$`)
)

// ParsePool reads "take(_, size):drop(_, ptr)". A bare name stands for its first argument.
func ParsePool(text string) (Pool, error) {
	halves := loneColon.FindStringSubmatch(text)
	if halves == nil {
		return Pool{}, fmt.Errorf("%.80q is not ALLOCATE:FREE, such as 'arena_take(_, size):arena_drop(_, ptr)'", text)
	}
	allocate, allocateErr := parsePoolFunction(halves[1], event.PoolAllocate)
	release, releaseErr := parsePoolFunction(halves[2], event.PoolRelease)
	if err := errors.Join(allocateErr, releaseErr); err != nil {
		return Pool{}, fmt.Errorf("%.80q: %w", text, err)
	}
	if allocate.Name == release.Name {
		return Pool{}, fmt.Errorf("%.80q names one function twice", text)
	}
	return Pool{allocate, release}, nil
}

func parsePoolFunction(text string, role event.Role) (PoolFunction, error) {
	name, shape, err := Parse(text, role)
	if err != nil {
		return PoolFunction{}, err
	}
	if !functionName.MatchString(name) {
		return PoolFunction{}, fmt.Errorf("%.80q is not a function's name", name)
	}
	needed, word := &shape.Size, "size"
	if role == event.PoolRelease {
		needed, word = &shape.Block, "ptr"
	}
	if !strings.Contains(text, "(") {
		*needed = 1
	}
	if *needed == 0 {
		return PoolFunction{}, fmt.Errorf("%s needs an argument called %s", name, word)
	}
	shape.UnknownCode = true
	return PoolFunction{name, shape}, nil
}
