package perfmap

import (
	"cmp"
	"regexp"
	"strings"

	"nativehook/unwind"
)

// A Function is what an entry's name says.
type Function struct {
	Name string
	// Position is a script's "path", or "path:line:column". It is "" for the runtime's own code.
	Position string
}

// javaPosition stands for the source of a Java method, which the JVM does not write.
const javaPosition = "[java]"

var (
	// A V8 function's name begins with a mark for its tier, after an "o" if it was compiled inside a running loop, and is followed by its source.
	v8Function = regexp.MustCompile(`^(?:JS|LazyCompile|Function|InterpretedFunction|Eval|Script):(?:o?[~^+*]'?)?(.*)$`)
	v8Source   = regexp.MustCompile(`^(.*?) ((?:/|file:|node:|https?:).*|\S*)$`)
	javaMethod = regexp.MustCompile(`^[\w.$\[\]]+ ([^\s(]+\.[^\s(]+)\(.*\)$`)
)

// Function takes the name apart, if it has the form of CPython's, V8's or the JVM's.
func (e Entry) Function() Function {
	if rest, isPython := strings.CutPrefix(e.Name, "py::"); isPython {
		name, file, _ := strings.Cut(rest, ":")
		return Function{cmp.Or(name, "anonymous"), cmp.Or(file, "<unknown>")}
	}
	if v8 := v8Function.FindStringSubmatch(e.Name); v8 != nil {
		parts := v8Source.FindStringSubmatch(v8[1])
		if parts == nil {
			parts = []string{"", v8[1], ""}
		}
		return Function{cmp.Or(parts[1], "anonymous"), cmp.Or(strings.TrimPrefix(parts[2], "file://"), "<unknown>")}
	}
	if java := javaMethod.FindStringSubmatch(e.Name); java != nil {
		return Function{java[1], javaPosition}
	}
	return Function{Name: e.Name}
}

// FixedFrame knows CPython's trampolines by their lengths. The first keeps no frame pointer. The
// others do, but a frame of known size is crossed many times faster.
//
//	[endbr64;] sub $8,%rsp; call *%rcx; add $8,%rsp; ret             3.12
//	[endbr64;] push %rbp; mov %rsp,%rbp; call *%rcx; pop %rbp; ret    later
//	stp x29,x30,[sp,-16]!; mov x29,sp; blr x3; ldp x29,x30,[sp],16; ret
//
// It returns the frame at a pc, which is zero for any other code.
func (e Entry) FixedFrame(pc uint64) unwind.FixedFrame {
	if !strings.HasPrefix(e.Name, "py::") {
		return unwind.FixedFrame{}
	}
	left := e.End - pc // counting from the end serves with endbr64 and without
	switch size := e.End - e.Start; size {
	case 11, 15, 8, 12:
		if left > 7 || left == 1 { // only the return address is on the stack
			return unwind.FixedFrame{Bytes: 8}
		}
		return unwind.FixedFrame{Bytes: 16, HasRecord: size == 8 || size == 12}
	case 20:
		if left <= 16 && left >= 8 {
			return unwind.FixedFrame{Bytes: 16, HasRecord: true}
		}
	}
	return unwind.FixedFrame{}
}
