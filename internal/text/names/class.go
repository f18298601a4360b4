package names

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// sharedBlocks are the templates in which make_shared keeps an object beside its counts, in libstdc++ and in libc++.
var sharedBlocks = []string{"::_Sp_counted_ptr_inplace", "::__shared_ptr_emplace"}

// ClassOfVtable returns the class of the objects that begin with a vtable, given its symbol, or "".
// For a block from make_shared it is the class of the object inside.
func ClassOfVtable(symbol string) string {
	class, isVtable := strings.CutPrefix(demangleWith(symbol, demangle.NoABITags), "vtable for ")
	if !isVtable {
		return ""
	}
	template, arguments, _ := strings.Cut(class, "<")
	for _, block := range sharedBlocks {
		if strings.HasPrefix(template, "std::") && strings.HasSuffix(template, block) {
			return strings.TrimSuffix(firstArgument(arguments), " const")
		}
	}
	return class
}

func firstArgument(arguments string) string {
	depth := 0
	for i, c := range arguments {
		switch {
		case depth == 0 && (c == ',' || c == '>'):
			return strings.TrimSpace(arguments[:i])
		case c == '<' || c == '(':
			depth++
		case c == '>' || c == ')':
			depth--
		}
	}
	return arguments
}
