package marks

import (
	"fmt"
	"strings"

	"nativehook/internal/text/printable"
)

const (
	most        = 100
	longestName = 64
)

// ErrTooMany is the error of a mark beyond the limit.
var ErrTooMany = fmt.Errorf("a session or a process may have %d marks", most)

// names are the names that have been given. The zero value is ready.
type names struct{ given map[string]bool }

// add returns a name like the wanted one that is new, is plain text, and cannot be taken for a time.
func (n *names) add(wanted string) (string, error) {
	if len(n.given) == most {
		return "", ErrTooMany
	}
	base := strings.TrimSpace(printable.Line(wanted))
	switch {
	case base == "":
		base = "mark"
	case strings.ContainsAny(base[:1], "0123456789.+-"):
		base = "mark-" + base
	}
	base = strings.ToValidUTF8(base[:min(len(base), longestName)], "")
	name := base
	for repeat := 2; n.given[name]; repeat++ {
		name = fmt.Sprintf("%s-%d", base, repeat)
	}
	if n.given == nil {
		n.given = map[string]bool{}
	}
	n.given[name] = true
	return name, nil
}
