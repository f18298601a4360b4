package profile

import (
	"fmt"
	"regexp"
	"strings"
)

var lineEnd = regexp.MustCompile(`\r\n|\r|\n`)

// ParseSuppressions reads LeakSanitizer's "leak:PATTERN" lines into one expression, which
// is nil if there are none. A pattern matches any part of a name; * stands for any text,
// and ^ and $ anchor it.
func ParseSuppressions(text string) (*regexp.Regexp, error) {
	var patterns []string
	for i, line := range lineEnd.Split(text, -1) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		kind, pattern, _ := strings.Cut(line, ":")
		pattern = strings.TrimSpace(pattern)
		if !strings.EqualFold(strings.TrimSpace(kind), "leak") || pattern == "" {
			return nil, fmt.Errorf("line %d: expected leak:PATTERN, found %.60q", i+1, line)
		}
		pattern, atStart := strings.CutPrefix(pattern, "^")
		pattern, atEnd := strings.CutSuffix(pattern, "$")
		pattern = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
		if atStart {
			pattern = "^" + pattern
		}
		if atEnd {
			pattern += "$"
		}
		patterns = append(patterns, pattern)
	}
	if patterns == nil {
		return nil, nil
	}
	return regexp.Compile(strings.Join(patterns, "|"))
}
