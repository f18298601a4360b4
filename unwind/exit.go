package unwind

import "nativehook/internal/mapped"

// FollowsExitOfMain reports whether a return address in a C library on 32-bit arm is that of the
// call exit(main(...)). That call never returns, so the address is on a stack only once main has.
func (s *Space) FollowsExitOfMain(returnAddress uint64) (follows bool) {
	const callBytes = 4
	pc := s.Strip(returnAddress)
	r := s.regionAt(pc)
	if s.arch != ARM || r == nil || !r.HasFile() {
		return false
	}
	at := s.locateIn(r, pc)
	if at.File == nil {
		return false
	}
	t, call := &r.module.tables, at.Address-callBytes
	_ = mapped.Guard(func() { follows = t.followsIndirectCall(call) && t.calls(call, "exit") }) // a fault leaves it false
	return follows
}
