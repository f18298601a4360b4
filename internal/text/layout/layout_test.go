package layout

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextFitsAndWrappingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.SampledFrom([]rune("ab  é漢")), 0, 200, -1).Draw(t, "text")
		columns := rapid.IntRange(8, 60).Draw(t, "columns")
		lines := Wrap(text, columns, "  ")
		if got, want := strings.ReplaceAll(strings.Join(lines, ""), " ", ""), strings.ReplaceAll(text, " ", ""); got != want {
			t.Fatalf("wrapped to %q", lines)
		}
		for _, line := range append(lines, Elide(text, columns)) {
			if Width(line) > columns {
				t.Fatalf("%q is too wide", line)
			}
		}
	})
	if got := Elide("shop::Index::remember", 15); got != "shop::...member" {
		t.Errorf("got %q", got)
	}
}
