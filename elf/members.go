package elf

import (
	"cmp"
	"debug/dwarf"
	"encoding/binary"
	"regexp"
)

// A Member is a place in a variable, as debug information gives it.
type Member struct {
	Path []string // the members that lead there, outermost first
	File string   // where the variable is defined
	Line int
}

// A declaration is the entry of a variable.
type declaration struct {
	reference
	unit *unit
}

// Member returns what lies at an address inside a variable. It is empty without debug information.
func (f *File) Member(storage Storage, variable Symbol, address uint64) (member Member) {
	x := f.lineIndex()
	if x == nil {
		return member
	}
	x.Lock()
	defer x.Unlock()
	f.variables.entriesOnce.Do(func() {
		f.variables.entries = map[variableKey]declaration{}
		f.readDWARF(func() error { return x.findVariables(f.variables.entries) })
	})
	found, isKnown := f.variables.entries[variableKey{storage, variable.Address}]
	if !isKnown {
		return member
	}
	f.readDWARF(func() error {
		member.File, member.Line = found.place(x)
		_, variableType := found.inherited(dwarf.AttrType)
		member.Path = membersAt(variableType, int64(address-variable.Address))
		return nil
	})
	return member
}

func (x *lineIndex) findVariables(into map[variableKey]declaration) error {
	return x.eachUnit(func(u *unit) error {
		split, _ := x.openSplit(u.entry) // Lines reports a unit that is damaged
		return x.findVariablesOf(u, cmp.Or(split, reference{x.info, u.entry.Offset}), into)
	})
}

func (x *lineIndex) findVariablesOf(u *unit, root reference, into map[variableKey]declaration) error {
	addressBase, _ := cmp.Or(u.entry.Val(dwarf.AttrAddrBase), u.entry.Val(attrGNUAddrBase)).(int64)
	addresses := from(x.sections["addr"], uint64(addressBase))
	r := root.in.Reader()
	r.Seek(root.offset)
	for depth := 0; ; {
		entry, err := r.Next()
		if entry == nil {
			return err
		}
		switch entry.Tag {
		case 0:
			depth--
		case dwarf.TagCompileUnit, dwarf.TagSkeletonUnit, dwarf.TagNamespace, dwarf.TagSubprogram, dwarf.TagLexDwarfBlock:
			if entry.Children {
				depth++
			}
		case dwarf.TagVariable:
			location, _ := entry.Val(dwarf.AttrLocation).([]byte)
			if key, isFixed := fixedLocation(location, addresses, int(x.file.sized(4, 8))); isFixed {
				into[key] = declaration{reference{root.in, entry.Offset}, u}
			}
			r.SkipChildren()
		default:
			r.SkipChildren()
		}
		if depth <= 0 {
			return nil
		}
	}
}

// fixedLocation reads the expressions that compilers give static and thread-local variables.
func fixedLocation(expression, addresses []byte, wordSize int) (key variableKey, isFixed bool) {
	const addr, const4u, const8u, addrx, constx, gnuAddrIndex, gnuConstIndex = 0x03, 0x0c, 0x0e, 0xa1, 0xa2, 0xfb, 0xfc
	const formTLSAddress, gnuPushTLSAddress = 0x9b, 0xe0
	if len(expression) == 0 {
		return key, false
	}
	var value [8]byte
	rest := expression[1:]
	switch expression[0] {
	case addr, const4u, const8u:
		rest = rest[copy(value[:wordSize], rest):]
	case addrx, constx, gnuAddrIndex, gnuConstIndex:
		index, length := binary.Uvarint(rest)
		copy(value[:wordSize], from(addresses, index*uint64(wordSize)))
		rest = rest[max(length, 0):]
	default:
		return key, false
	}
	key.address = le.Uint64(value[:])
	if len(rest) == 1 && (rest[0] == formTLSAddress || rest[0] == gnuPushTLSAddress) {
		return variableKey{ThreadLocal, key.address}, true
	}
	return key, len(rest) == 0
}

// inherited returns an attribute's value, and what it refers to. A definition leaves to its declaration what they share.
func (r reference) inherited(attr dwarf.Attr) (any, reference) {
	const maxHops = 4
	for range maxHops {
		entry := r.entry()
		if entry == nil {
			break
		}
		if value := entry.Val(attr); value != nil {
			return value, r.in.follow(entry, attr)
		}
		r = cmp.Or(r.in.follow(entry, dwarf.AttrSpecification), r.in.follow(entry, dwarf.AttrAbstractOrigin))
	}
	return nil, reference{}
}

func (d declaration) place(x *lineIndex) (file string, line int) {
	if d.unit.files == nil {
		_ = d.unit.readLines(x) // Lines reports a table that is damaged
	}
	fileValue, _ := d.inherited(dwarf.AttrDeclFile)
	lineValue, _ := d.inherited(dwarf.AttrDeclLine)
	fileNumber, hasFile := fileValue.(int64)
	lineNumber, _ := lineValue.(int64)
	if !hasFile || uint64(fileNumber) >= uint64(len(d.unit.files)) {
		return "", 0
	}
	return d.unit.files[fileNumber], int(lineNumber)
}

// reservedName is a standard library's own, such as _M_impl or __begin_. A path ends before it.
var reservedName = regexp.MustCompile(`^_[_A-Z]|^_vptr`)

// membersAt descends through structs and classes. It ends at an array, a union or a pointer.
func membersAt(at reference, offset int64) (path []string) {
	const maxSteps = 32
	for range maxSteps {
		entry := at.entry()
		if entry == nil {
			break
		}
		switch entry.Tag {
		case dwarf.TagTypedef, dwarf.TagConstType, dwarf.TagVolatileType, dwarf.TagAtomicType:
			at = at.in.follow(entry, dwarf.AttrType)
		case dwarf.TagStructType, dwarf.TagClassType:
			member, start := at.memberAt(offset)
			if member == nil || reservedName.MatchString(at.in.text(member, dwarf.AttrName)) {
				return path
			}
			if name := at.in.text(member, dwarf.AttrName); name != "" {
				path = append(path, name)
			}
			at, offset = at.in.follow(member, dwarf.AttrType), offset-start
		default:
			return path
		}
	}
	return path
}

// memberAt returns the last member or base class that begins at or before an offset. An empty base comes before the member that shares its place.
func (r reference) memberAt(offset int64) (member *dwarf.Entry, start int64) {
	reader := r.in.Reader()
	reader.Seek(r.offset)
	if parent, _ := reader.Next(); parent == nil || !parent.Children {
		return nil, 0
	}
	for ; ; reader.SkipChildren() {
		entry, _ := reader.Next()
		if entry == nil || entry.Tag == 0 {
			return member, start
		}
		at, hasPlace := entry.Val(dwarf.AttrDataMemberLoc).(int64)
		if hasPlace && (entry.Tag == dwarf.TagMember || entry.Tag == dwarf.TagInheritance) && start <= at && at <= offset {
			member, start = entry, at
		}
	}
}
