package perfmap

import (
	"cmp"
	"regexp"
	"strings"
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
	// A V8 function's name begins with a mark for its tier, and is followed by its source.
	v8Function = regexp.MustCompile(`^(?:JS|LazyCompile|Function|InterpretedFunction|Eval|Script):[~^+*]?'?(.*)$`)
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

// FrameBytes knows CPython's trampoline on amd64, which keeps no frame pointer:
//
//	[endbr64;] sub $8,%rsp; call *%rcx; add $8,%rsp; ret
//
// It returns the size of the frame at a pc, with its return address, or 0 for any other code.
func (e Entry) FrameBytes(pc uint64) int64 {
	const plainBytes, markedBytes, afterSub = 11, 15, 7 // the last counts from the end
	size := e.End - e.Start
	switch {
	case !strings.HasPrefix(e.Name, "py::") || size != plainBytes && size != markedBytes:
		return 0
	case e.End-pc > afterSub || e.End-pc == 1:
		return 8
	}
	return 16
}
