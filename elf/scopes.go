package elf

import (
	"cmp"
	"debug/dwarf"

	"nativehook/internal/text/names"
)

// A scope is a function, or a copy of one that was inlined into its parent.
type scope struct {
	reference
	parent             *scope // nil unless inlined
	depth              int
	callFile, callLine int64
	name, short        string // filled at the first lookup
}

// A namespace is a C++ namespace, class or function that has declarations inside it.
type namespace struct {
	outer *namespace
	name  string // "" for a class that has none
}

// A level is what the children of an entry lie in.
type level struct {
	scope     *scope
	namespace *namespace
}

// readScopes finds the functions of the unit that begins at root.
func (u *unit) readScopes(x *lineIndex, root reference) error {
	defer u.scopes.sort()
	u.namespaces = map[reference]*namespace{}
	r := root.in.Reader()
	r.Seek(root.offset)
	var open []level // for each entry whose children are being read
	for {
		entry, err := r.Next()
		if entry == nil {
			return err
		}
		var inside level
		if len(open) > 0 {
			inside = open[len(open)-1]
		}
		at := reference{root.in, entry.Offset}
		switch entry.Tag {
		case 0:
			open = open[:max(0, len(open)-1)]
		case dwarf.TagNamespace:
			inside.namespace = &namespace{inside.namespace, cmp.Or(at.in.text(entry, dwarf.AttrName), "(anonymous namespace)")}
		case dwarf.TagClassType, dwarf.TagStructType, dwarf.TagUnionType:
			inside.namespace = &namespace{inside.namespace, at.in.text(entry, dwarf.AttrName)}
		case dwarf.TagSubprogram:
			if inside.namespace != nil && entry.Val(dwarf.AttrLinkageName) == nil {
				u.namespaces[at] = inside.namespace
			}
			if name := at.in.text(entry, dwarf.AttrName); name != "" && entry.Children {
				inside.namespace = &namespace{inside.namespace, name}
			}
			inside.scope = cmp.Or(u.addScope(x, at, entry, nil, len(open)), inside.scope)
		case dwarf.TagInlinedSubroutine:
			if inside.scope != nil {
				inside.scope = cmp.Or(u.addScope(x, at, entry, inside.scope, len(open)), inside.scope)
			}
		}
		if entry.Children {
			open = append(open, inside)
		}
		if len(open) == 0 {
			return nil
		}
	}
}

// addScope returns nil for an entry that has no code.
func (u *unit) addScope(x *lineIndex, at reference, entry *dwarf.Entry, parent *scope, depth int) *scope {
	ranges := x.codeRanges(at.in, entry)
	if len(ranges) == 0 {
		return nil
	}
	s := &scope{reference: at, parent: parent, depth: depth}
	s.callFile, _ = entry.Val(dwarf.AttrCallFile).(int64)
	s.callLine, _ = entry.Val(dwarf.AttrCallLine).(int64)
	u.scopes.add(ranges, s)
	return s
}

// nameScope follows a scope to its declaration, and prefers the linkage
// name, which has the namespaces and the parameters.
func (u *unit) nameScope(x *lineIndex, s *scope, address uint64) {
	const attrMIPSLinkageName = dwarf.Attr(0x2007) // before DWARF 4
	const maxHops = 8
	var declaredIn *namespace
	at := s.reference
	for range maxHops {
		entry := at.entry()
		if entry == nil { // a damaged reference leaves the function unnamed
			break
		}
		if linkage := cmp.Or(at.in.text(entry, dwarf.AttrLinkageName), at.in.text(entry, attrMIPSLinkageName)); linkage != "" {
			s.name = names.Demangle(linkage)
			s.short = names.ShortOfSymbol(linkage)
			return
		}
		if s.name == "" {
			s.name = at.in.text(entry, dwarf.AttrName)
			declaredIn = u.namespaces[at]
		}
		at = cmp.Or(at.in.follow(entry, dwarf.AttrAbstractOrigin), at.in.follow(entry, dwarf.AttrSpecification))
	}
	// gcc gives no linkage name to a C++ function that is local to its file.
	if s.parent == nil {
		symbol, _ := x.file.Symbol(address)
		if whole := names.Demangle(symbol.Name); whole != symbol.Name {
			s.name, s.short = whole, names.ShortOfSymbol(symbol.Name)
			return
		}
	}
	if s.name != "" {
		s.short = declaredIn.qualify(names.Short(s.name))
	}
}

// qualify puts the namespaces before the name of a function.
func (n *namespace) qualify(function string) string {
	const longest = 1024
	name := function
	for ; n != nil && len(name) < longest; n = n.outer {
		switch {
		case n.name != "":
			name = names.Short(n.name) + "::" + name
		case function == "operator()":
			name = "{lambda}::" + name
		default:
			name = "{unnamed type}::" + name
		}
	}
	return name
}
