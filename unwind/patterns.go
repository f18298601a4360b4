package unwind

import (
	"bytes"
	"slices"
)

// Some frames have no unwind data, or misleading data, and are known by their code.

// codeIs reports whether the code at an ELF address starts with one of the patterns.
func (t *tables) codeIs(address uint64, patterns ...string) bool {
	code := t.file.From(address)
	for _, pattern := range patterns {
		if bytes.HasPrefix(code, []byte(pattern)) {
			return true
		}
	}
	return false
}

// setsR7 reports whether arm code starts a system call, in ARM or either Thumb encoding.
func (t *tables) setsR7(pc uint64, call byte) bool {
	number := string([]byte{call})
	return t.codeIs(pc, number+"\x70\xa0\xe3\x00\x00\x00\xef", number+"\x70\xa0\xe3"+number+"\x00\x90\xef",
		number+"\x27\x00\xdf", "\x4f\xf0"+number+"\x07\x00\xdf")
}

var amd64SignalRow, arm64SignalRow = AMD64.signalRow(40), ARM64.signalRow(312)

// signalTrampoline knows the code that calls sigreturn.
func (t *tables) signalTrampoline(pc uint64) *row {
	switch {
	case t.arch == AMD64 && t.codeIs(pc, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", "\xb8\x0f\x00\x00\x00\x0f\x05"): // mov $15,%rax; syscall
		return amd64SignalRow
	case t.arch == ARM64 && t.codeIs(pc, "\x68\x11\x80\xd2\x01\x00\x00\xd4"): // mov x8,#139; svc 0
		return arm64SignalRow
	case t.arch == ARM && t.setsR7(pc, 173):
		return armRTSignalRow
	case t.arch == ARM && t.setsR7(pc, 119):
		return armSignalRow
	}
	return nil
}

// startsContext knows the function that glibc's makecontext plants as a
// coroutine's return address. The byte before it belongs to some other function.
func (t *tables) startsContext(pc uint64) bool {
	switch t.arch {
	case AMD64: // mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi
		const start = "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"
		return t.codeIs(pc, start, "\xf3\x0f\x1e\xfa"+start)
	case ARM64: // mov x0,x19; cbz or cbnz x0; after no call
		before, _ := word(t.file.From(pc-4), 0, 4)
		if t.codeIs(pc, "\x1f\x20\x03\xd5", "\x5f\x24\x03\xd5") { // nop or bti c
			pc += 4
		}
		second, _ := word(t.file.From(pc), 4, 4)
		afterCall := before>>26 == 0x25 || before&0xfefff000 == 0xd63f0000
		return !afterCall && t.codeIs(pc, "\xe0\x03\x13\xaa") && second&0xfe00001f == 0xb4000000
	}
	// movs r0,r4; bne setcontext
	second, _ := word(t.file.From(pc), 4, 4)
	before, _ := word(t.file.From(pc-4), 0, 4)
	if t.codeIs(pc, "\x04\x00\xb0\xe1") {
		return second>>24 == 0x1a && before>>24 != 0xeb && before&^0xf != 0xe12fff30
	}
	afterCall := before&0xc000f800 == 0xc000f000 || before>>16&0xff87 == 0x4780
	branch, _ := word(t.file.From(pc), 2, 4)
	return !afterCall && t.codeIs(pc, "\x20\x00") && (branch&0xd000fbc0 == 0x8000f040 || branch&0xffff == 0xbf18)
}

// isEntry reports whether code without unwind data is where a thread starts.
func (t *tables) isEntry(pc uint64, exact bool) bool {
	const startupSize = 96 // _start, and in the loader _dl_start_user after it
	if entry := t.file.Entry(); entry != 0 && pc-entry <= startupSize {
		symbol, named := t.file.Symbol(Frame{PC: pc, Exact: exact}.Site())
		if !named || symbol.Address == entry || symbol.Name == "_start_c" || symbol.Name == "_dl_start_user" {
			return true
		}
	}
	return !exact && (t.exitsThread(pc) || t.passesResultToExit(pc) || t.isStartThread(pc))
}

// isStartThread knows glibc's start_thread on arm, which has no tables and, once
// stripped, no name. It is the indirect call that lies just before pthread_create.
func (t *tables) isStartThread(pc uint64) bool {
	const reach = 0x800
	if t.arch != ARM || !t.followsIndirectCall(pc) {
		return false
	}
	if symbol, named := t.file.Symbol(pc); named {
		return symbol.Name == "start_thread"
	}
	for address := pc; address <= pc+reach; address += 0x80 {
		if symbol, named := t.file.Symbol(address); named {
			return symbol.Name == "pthread_create"
		}
	}
	return false
}

// followsIndirectCall knows arm's blx of a register, in Thumb or ARM code.
func (t *tables) followsIndirectCall(pc uint64) bool {
	before, _ := word(t.file.From(pc-4), 0, 4)
	return before>>16&0xff87 == 0x4780 || before&^0xf == 0xe12fff30
}

// exitsThread knows clone, which follows the thread's function with the exit system call.
func (t *tables) exitsThread(pc uint64) bool {
	switch t.arch {
	case AMD64:
		return t.codeIs(pc, "\x89\xc7\x31\xc0\xb0\x3c\x0f\x05", "\x48\x89\xc7\xb8\x3c\x00\x00\x00\x0f\x05")
	case ARM64:
		return t.codeIs(pc, "\xa8\x0b\x80\xd2\x01\x00\x00\xd4")
	}
	return t.setsR7(pc, 1)
}

// passesResultToExit knows the callers of main and of a thread's function in a C
// library without tables, as musl usually is: exit(main(...)) and pthread_exit(f(...)).
func (t *tables) passesResultToExit(pc uint64) bool {
	return t.calls(pc, "exit", "pthread_exit", "__pthread_exit")
}

// calls reports whether the code at pc passes the last call's result to one of these functions.
func (t *tables) calls(pc uint64, functions ...string) bool {
	target, ok := t.callWithResult(pc)
	if !ok {
		return false
	}
	symbol, _ := t.file.Symbol(target)
	return symbol.Address == target && slices.Contains(functions, symbol.Name)
}

// callWithResult returns the target of a direct call at pc whose argument is the last call's result.
func (t *tables) callWithResult(pc uint64) (uint64, bool) {
	code := t.file.From(pc)
	if t.arch == AMD64 {
		for _, prefix := range []string{"\x89\xc7\xe8", "\x48\x89\xc7\xe8"} { // mov %rax,%rdi; call
			if distance, ok := word(code, uint64(len(prefix)), 4); ok && t.codeIs(pc, prefix) {
				return pc + uint64(len(prefix)) + 4 + uint64(int32(distance)), true
			}
		}
		return 0, false
	}
	value, _ := word(code, 0, 4)
	op := uint32(value)
	switch {
	case t.arch == ARM64:
		return pc + uint64(int32(op<<6)>>4), op>>26 == 0x25
	case op&0xd000f800 == 0xd000f000: // Thumb's bl
		sign := op >> 10 & 1
		distance := sign<<24 | (^(op>>29^sign)&1)<<23 | (^(op>>27^sign)&1)<<22 | op&0x3ff<<12 | op>>16&0x7ff<<1
		return pc + 4 + uint64(int32(distance<<7)>>7), true
	}
	return pc + 8 + uint64(int32(op<<8)>>6), op>>24 == 0xeb
}
