package hook

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"nativehook/internal/event"
)

// This file writes the plan that client/src/plan.c follows.

const (
	planOffset = 0x1000
	mostOrders = (ringOffset - planOffset - 16) / unsafe.Sizeof(order{})
)

type order struct {
	function, bias uint64
	shape          event.Shape
	name           [64]byte

	trampoline, patchAt, replacedBytes uint64
	replaced                           [24]byte
	jump                               [8]byte
	code                               [48]byte
}

type plan struct {
	epoch, count, failure, _ atomic.Uint32
	orders                   [mostOrders]order
}

const (
	planTooLate = 2
	planTooMany = 5
)

// planFailures are in the order of the client's enum plan_failure.
var planFailures = []error{
	nil,
	errors.New("it has a seccomp filter, which may forbid changing its code"),
	errors.New("its code can be patched only as the program starts, under `record -- PROGRAM`"),
	errors.New("its code in memory is not that of its file"),
	errors.New("it may not change its own code"),
	errors.New("it has too many entry points"),
}

func (n *Native) plan() *plan { return &viewAs[plan](n.memory[planOffset:])[0] }

// Detour adds to the answer to the current Maps event.
func (n *Native) Detour(detours []event.Detour) {
	p := n.plan()
	if p.count.Load() != 0 { // the client gave up waiting for the previous one
		p.failure.Store(planTooLate)
	}
	if len(detours) > len(p.orders) {
		p.failure.Store(planTooMany)
		return
	}
	for i, d := range detours {
		o := order{function: d.Function, bias: d.Bias, shape: d.Shape, trampoline: d.Patch.Trampoline, patchAt: d.Patch.At}
		copy(o.name[:len(o.name)-1], d.Name)
		o.replacedBytes = uint64(copy(o.replaced[:], d.Patch.Replaced))
		copy(o.jump[:], d.Patch.Jump)
		copy(o.code[:], d.Patch.Code)
		p.orders[i] = o
	}
	p.epoch.Store(n.rules.nextEpoch)
	p.count.Store(uint32(len(detours)))
}

// DetourFailure says why the client has not followed an answer, or is nil. It must have had its chance to follow the latest plan.
func (n *Native) DetourFailure() error {
	p := n.plan()
	if p.count.Load() != 0 {
		return planFailures[planTooLate]
	}
	return planFailures[min(p.failure.Load(), planTooMany)]
}
