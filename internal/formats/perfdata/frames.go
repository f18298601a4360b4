package perfdata

import (
	"path/filepath"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/names"
	"nativehook/unwind"
)

// A frameKey is a frame before it is looked up.
type frameKey struct {
	pc       uint64
	exact    bool // or adjusted already
	inKernel bool
	noTable  bool
}

// A link is one entry of a call chain, and the process whose mappings explain it.
type link struct {
	frameKey
	process *process
}

const recentBits = 14

// A recentNode remembers a call, since most stacks share their outer frames with earlier ones.
type recentNode struct {
	frameKey
	layout, caller, node uint32
}

// node returns the profile's stack that has a link inside caller.
func (a *analysis) node(caller uint32, l link) uint32 {
	if l.process.layout == 0 {
		a.layouts++
		l.process.layout = a.layouts
	}
	recent := &a.recent[(l.pc^uint64(caller)<<32)*0x9e3779b97f4a7c15>>(64-recentBits)]
	if recent.frameKey != l.frameKey || recent.caller != caller || recent.layout != l.process.layout {
		*recent = recentNode{l.frameKey, l.process.layout, caller, a.profile.Node(caller, a.frame(l))}
	}
	return recent.node
}

// frame returns the profile's frame for a link.
func (a *analysis) frame(l link) uint32 {
	p := l.process
	id, known := p.frames[l.frameKey]
	if !known {
		if p.frames == nil {
			p.frames = map[frameKey]uint32{}
		}
		id = a.profile.Frame(a.describe(l))
		p.frames[l.frameKey] = id
	}
	return id
}

func (a *analysis) describe(l link) profile.Frame {
	frame := profile.Frame{Kind: profile.ExactPC, Address: l.pc, NoTable: l.noTable}
	back := uint64(0)
	if !l.exact {
		frame.Kind, back = profile.ReturnAddress, 1
	}
	site := l.pc - back
	location, mapped := l.process.space.Locate(site)
	switch {
	case !mapped && l.inKernel:
		frame.Module = a.profile.Module(profile.Module{Path: kernelPath})
		frame.Function = a.kernelFunction(site)
		return frame
	case !mapped:
		return frame
	}
	m := a.mappings[location.Inode]
	module := profile.Module{Path: m.path, BuildID: string(m.buildID)}
	address := site - m.start + m.offset
	if table := a.tables[m.path]; table != nil {
		address = table.address(site, m)
		frame.Function = table.find(address, a.hasThumb())
	}
	if file := location.File; file != nil {
		address = location.Address
		module.BuildID = string(file.BuildID())
		if symbol, ok := file.Symbol(address); ok {
			frame.Function = symbol.Name
		}
		if isArchive(m.path) {
			module.Path += strings.TrimPrefix(filepath.Base(file.Name()), filepath.Base(m.path))
		}
	}
	if frame.Function == "" && l.inKernel {
		frame.Function = a.kernelSymbols().find(site)
	}
	frame.Module = a.profile.Module(module)
	frame.Address = address + back
	frame.Function = names.Demangle(frame.Function)
	if frame.Function == "" && !l.inKernel && !location.HasFile() {
		return a.nameGenerated(frame, l.process.pid, site)
	}
	return frame
}

// hasThumb reports whether bit 0 of a code address is a mark. arm64 code is aligned, so there it does no harm.
func (a *analysis) hasThumb() bool { return a.arch == unwind.ARM || a.arch == unwind.ARM64 }

func (a *analysis) kernelFunction(address uint64) (name string) {
	if table := a.tables[kernelPath]; table != nil {
		name = table.find(address, a.hasThumb())
	}
	if name == "" {
		name = a.kernelSymbols().find(address)
	}
	return names.Demangle(name)
}

// kernelSymbols may be nil. This machine's serve only if its kernel is the recorded
// one and has not moved: the symbol that the recording names is at the same address.
func (a *analysis) kernelSymbols() *kallsyms {
	if a.ownKallsyms != nil {
		if own := <-a.ownKallsyms; own.has(a.kernelReference, a.kernelAddress) {
			a.kallsyms = own
		}
		a.ownKallsyms = nil
	}
	return a.kallsyms
}

// link makes a link for a stored address in the kernel or in p.
func (a *analysis) link(address uint64, exact, inKernel bool, p *process) link {
	if inKernel {
		if _, own := p.space.Locate(address); !own || len(a.sample.serverPIDs) == 0 {
			p = a.kernel
		}
	} else {
		address = p.space.Strip(address)
		if a.hasThumb() {
			address &^= 1
		}
	}
	return link{frameKey{pc: address, exact: exact, inKernel: inKernel}, p}
}

// followChain appends the links of a stored chain, all of them or only the kernel's.
// It reports whether hiperf marked some as borrowed from another stack.
func (a *analysis) followChain(chain []uint64, inKernel, kernelOnly bool, p *process) (expanded bool) {
	// Addresses that a recorder has unwound or stored are adjusted already; the kernel's are not.
	userAdjusted := a.recorder == simpleperf || a.recorder == hiperf && a.layout.sampleType&sampleUserStack != 0
	servers := a.sample.serverPIDs
	first := true
	inUser := false
	for _, address := range chain {
		switch {
		case address >= firstMarker:
			borrowed := a.recorder == hiperf && inUser && address == userMarker && len(servers) == 0
			expanded, first = expanded || borrowed, !borrowed
			inUser, inKernel = address == userMarker, address != userMarker
			if len(servers) >= 8 {
				p, servers = a.process(le.Uint32(servers)), servers[8:]
			}
		case address <= 1, kernelOnly && !inKernel:
		default:
			adjusted := a.recorder == simpleperf || !inKernel && userAdjusted
			a.links = append(a.links, a.link(address, first || adjusted, inKernel, p))
			first = false
		}
	}
	return expanded
}
