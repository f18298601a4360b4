package holders

import (
	"io"
	"path"
	"sort"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/internal/linux/reach"
	"nativehook/unwind"
)

// A thread is the frames of a stack that are not the C library's, innermost first. There is at least one.
type thread struct {
	id      int
	frames  []frame
	ownFrom uint64 // below it lie only the frames of libraries
}

type frame struct {
	sp      uint64
	module  *module // nil if the function is not known
	address uint64  // in its file, inside the call
}

// frameAt gives what a library's frame holds to its caller, whose registers it has saved.
func (t *thread) frameAt(address uint64) *frame {
	i := sort.Search(len(t.frames), func(i int) bool { return t.frames[i].sp > address })
	return &t.frames[max(i-1, 0)]
}

// A threadReader finds the stacks and the thread-locals of a stopped process.
type threadReader struct {
	space   *unwind.Space
	memory  io.ReaderAt
	modules modules
	regions areas
}

func (r threadReader) read(threads []reach.Thread) (locals, descriptors, stacks areas) {
	const descriptorBytes = 2560 // on either side of the thread pointer, by architecture
	withLocals := r.modulesWithLocals()
	for _, t := range threads {
		for _, m := range withLocals {
			if start := r.localsOf(t, m); r.regions.find(start) != nil {
				locals = append(locals, area{Span: pages.Span{Start: start, End: start + m.bytes}, kind: pb.PlaceKind_THREAD_LOCAL, module: m.module, base: start})
			}
		}
		descriptor := pages.Span{Start: t.Pointer - descriptorBytes, End: t.Pointer + uint64(2*r.space.Arch().WordSize)}
		if r.isAMD64() {
			descriptor = pages.Span{Start: t.Pointer, End: t.Pointer + descriptorBytes}
		}
		descriptors = append(descriptors, area{Span: descriptor, kind: pb.PlaceKind_THREAD_LOCAL})
		stacks = append(stacks, area{Span: r.stackOf(t), kind: pb.PlaceKind_STACK, thread: r.unwind(t), name: procfs.Comm(t.ID)})
	}
	return locals, descriptors, stacks
}

func (r threadReader) isAMD64() bool { return r.space.Arch().Name == "amd64" }

// stackOf is only the registers' place for a stack whose end is not known, such as a coroutine's.
func (r threadReader) stackOf(t reach.Thread) pages.Span {
	stack := pages.Span{Start: t.StackInUse, End: t.StackInUse + 1}
	switch region := r.regions.find(t.StackInUse); {
	case region == nil:
	case region.name == "[stack]":
		stack.End = region.End
	case t.StackInUse < t.Pointer && t.Pointer < region.End:
		stack.End = t.Pointer
	}
	return stack
}

func (r threadReader) unwind(t reach.Thread) *thread {
	found := &thread{id: t.ID}
	var all []unwind.Frame
	if registers := r.space.Arch().Registers; len(t.Registers) >= registers {
		all, _ = ptrace.Unwind(r.space, r.memory, t.Registers[:registers], false)
	}
	for i, f := range all {
		m := r.modules.holding(f.Site())
		if m != nil && m.isPlumbing {
			continue
		}
		own := frame{sp: f.SP, module: m}
		if m != nil {
			own.address = f.Site() - m.bias
		}
		if found.frames == nil && i > 0 {
			found.ownFrom = f.SP
		}
		found.frames = append(found.frames, own)
	}
	if found.frames == nil {
		found.frames = make([]frame, 1)
	}
	return found
}

func isPlumbing(file string) bool {
	name := strings.TrimPrefix(path.Base(file), "memfd:")
	isOurs := strings.HasPrefix(name, "libnativehook") || name == "libnative_hook.z.so"
	return isOurs || libraries.IsStandard(file) || libraries.IsLoader(file) || name == "[vdso]"
}
