package signature

import (
	"strings"
	"testing"
)

func TestParsePool(t *testing.T) {
	type positions struct{ count, size, block uint8 }
	for text, want := range map[string]positions{
		"take:drop":                             {0, 1, 1},
		" a::take( _ , SIZE ) : a::drop(_,ptr)": {0, 2, 2},
		"take(count, _, size):drop":             {1, 3, 1},
	} {
		pool, err := ParsePool(text)
		if got := (positions{pool.Allocate.Shape.Count, pool.Allocate.Shape.Size, pool.Release.Shape.Block}); err != nil || got != want {
			t.Errorf("%q: %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"take":                  "is not ALLOCATE:FREE",
		"a:b:c":                 "is not ALLOCATE:FREE",
		"take(_):drop":          "needs an argument called size",
		"take:drop(size)":       "needs an argument called ptr",
		"take(size, size):drop": "two arguments called size",
		"take(size:drop":        "parenthesis",
		"main.take:main.drop":   "not a function's name",
		"same:same":             "twice",
	} {
		if _, err := ParsePool(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func FuzzParsePool(f *testing.F) {
	f.Add("a::take(_, size):drop(ptr)")
	f.Fuzz(func(t *testing.T, text string) {
		pool, err := ParsePool(text)
		if err == nil && (pool.Allocate.Shape.Size-1 >= mostArguments || pool.Release.Shape.Block-1 >= mostArguments) {
			t.Errorf("%q gives %+v", text, pool)
		}
	})
}
