package report

import (
	"bufio"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/profile"
)

// A foldedWriter writes "outermost;...;innermost value", once for each path of function names.
type foldedWriter struct{ *Report }

// foldedName replaces the separator, for which the format has no escape, and which Rust's array types contain.
func foldedName(name string) string { return strings.ReplaceAll(name, ";", ":") }

func (f foldedWriter) writeTo(out *bufio.Writer) error {
	if f.options.ranksHolders() {
		f.writeHolders(out)
		return nil
	}
	var names []string
	indexes := map[string]uint32{}
	tree := f.newCallTree(func(frame uint32) (functions []uint32) {
		if frame == 0 {
			return []uint32{number(indexes, &names, noStack)}
		}
		for _, line := range slices.Backward(f.Lines(frame)) {
			functions = append(functions, number(indexes, &names, foldedName(line.Function)))
		}
		return functions
	})
	var order []uint32
	values := map[uint32]int64{}
	sites := f.keep(f.sitesOf(f.memory), func(site *profile.Site) bool { return f.by.value(&site.Counters) != 0 })
	if len(sites) == 0 && len(f.Sites) > 0 {
		f.Notef("the output is empty, since no stack has anything by %s; --by chooses another measure", f.by.name)
	}
	for _, id := range f.topSites(sites, f.by, f.options.Top) {
		node := tree.add(&f.Sites[id])
		if _, seen := values[node]; !seen {
			order = append(order, node)
		}
		values[node] += f.by.value(&f.Sites[id].Counters)
	}
	var path []string
	for _, innermost := range order {
		path = path[:0]
		for node := innermost; node != 0; node = tree.Nodes[node].Caller {
			path = append(path, names[tree.Nodes[node].Frame])
		}
		slices.Reverse(path)
		if _, err := out.WriteString(strings.Join(path, ";") + " " + strconv.FormatInt(values[innermost], 10) + "\n"); err != nil {
			return err
		}
	}
	return nil
}
