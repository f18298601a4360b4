package perfdata

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"

	"nativehook/elf"
	"nativehook/internal/formats/fields"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

const (
	// Samples can follow a process's exit record, so this many ended ones are kept.
	keptAfterExit = 256
	// A fork copies its parent's mappings. This bounds those of all live processes together.
	maxLiveMappings = 1 << 23
)

// A process is one address space at the current point of the recording.
type process struct {
	pid      uint32
	space    *unwind.Space
	mappings int                 // at most this many are in space
	frames   map[frameKey]uint32 // the profile's frames, for the current mappings
	layout   uint32              // numbers those mappings among all; 0 until it is needed
	threads  map[uint32]bool     // those known to be alive

	// Set at the first sample:
	recorded    *profile.Process
	index       uint32
	threadIndex map[uint32]int
}

func (a *analysis) newSpace(arch *unwind.Arch, pid uint32) *unwind.Space {
	// A Mapping's Inode carries the index of its record.
	space := unwind.NewSpace(arch, func(m unwind.Mapping) *elf.File { return a.binaries.open(a.mappings[m.Inode]) })
	space.SetPACMask(a.pacMask)
	space.CrossGeneratedCode(a.fixedFramesIn(pid))
	return space
}

func (a *analysis) process(pid uint32) *process {
	if p := a.processes[pid]; p != nil {
		return p
	}
	return a.startProcess(pid)
}

// startProcess replaces whatever had the pid with an empty address space.
func (a *analysis) startProcess(pid uint32) *process {
	a.dropProcess(a.processes[pid])
	p := &process{pid: pid, space: a.newSpace(cmp.Or(a.arch, unwind.AMD64), pid), threads: map[uint32]bool{pid: true}}
	a.processes[pid] = p
	return p
}

func (a *analysis) dropProcess(p *process) {
	if p != nil && a.processes[p.pid] == p {
		for tid := range p.threads {
			a.expander.Forget(tid)
		}
		a.liveMappings -= p.mappings
		delete(a.processes, p.pid)
	}
}

// setArch rebuilds the space once a sample shows that the process is not of the kernel's kind.
func (a *analysis) setArch(p *process, arch *unwind.Arch) {
	if old := p.space; old.Arch() != arch {
		p.space = a.newSpace(arch, p.pid)
		for _, m := range old.Mappings() {
			p.space.Map(m)
		}
	}
}

func (a *analysis) countMappings(p *process, added int) error {
	p.mappings += added
	a.liveMappings += added
	if a.liveMappings > maxLiveMappings {
		return fmt.Errorf("its processes have more than %d mappings at one time", maxLiveMappings)
	}
	return nil
}

func (a *analysis) onMmap(rec record, r *fields.Reader) error {
	const protectionJIT = 0x4000
	pid, _ := r.U32(), r.U32()
	m := &mapping{start: r.U64()}
	size := r.U64()
	m.offset = r.U64()
	if rec.kind == recordMmap2 {
		identity, protection := r.Bytes(24), r.U64()
		if rec.misc&miscBuildID != 0 && !r.Failed {
			m.buildID = bytes.Clone(identity[4:][:min(identity[0], 20)])
		}
		m.isJIT = a.recorder == simpleperf && protection&protectionJIT != 0
	}
	m.path = strings.TrimSuffix(string(upToZero(r.Rest)), " (deleted)")
	if r.Failed {
		return nil
	}
	if reference, ok := strings.CutPrefix(m.path, kernelPath); ok {
		a.kernelReference, a.kernelAddress = reference, m.offset
		return nil
	}
	if len(m.buildID) == 0 {
		m.buildID = a.buildIDs[m.path]
	}
	placed := unwind.Mapping{Start: m.start, End: m.start + min(size, math.MaxUint64-m.start), Offset: m.offset, Inode: uint64(len(a.mappings)), Path: m.path}
	// The offsets of a library that is named inside its archive count from the library.
	if strings.Contains(m.path, "!") && a.binaries.open(m) != nil {
		placed.Offset += a.binaries.open(m).ArchiveOffset()
	}
	p := a.kernel
	if pid != math.MaxUint32 && (pid != 0 || rec.misc&miscMode != modeKernel) {
		p = a.process(pid)
	}
	a.mappings = append(a.mappings, m)
	p.frames = nil
	p.layout = 0
	p.space.Map(placed)
	return a.countMappings(p, 1)
}

func (a *analysis) onComm(rec record, r *fields.Reader) {
	pid, tid := r.U32(), r.U32()
	if rec.misc&miscExec != 0 {
		a.startProcess(pid)
	}
	a.threadNames[tid] = string(upToZero(r.Rest))
	a.process(pid).threads[tid] = true
}

func (a *analysis) onFork(rec record, r *fields.Reader) error {
	pid := r.U32()
	parentPID := r.U32()
	tid := r.U32()
	parentTID := r.U32()
	madeUp := a.recorder == linuxPerf && rec.misc&miscExec != 0 // for a task that was running already
	if !madeUp {
		a.threadNames[tid] = a.threadNames[parentTID]
	}
	parent := a.processes[parentPID]
	if pid == parentPID || pid != tid || madeUp || parent == nil {
		a.process(pid).threads[tid] = true
		return nil
	}
	child := a.startProcess(pid)
	child.space = parent.space.Clone()
	return a.countMappings(child, parent.mappings)
}

func (a *analysis) onExit(r *fields.Reader) {
	pid, _, tid := r.U32(), r.U32(), r.U32()
	a.expander.Forget(tid)
	p := a.processes[pid]
	if p == nil {
		return
	}
	delete(p.threads, tid)
	if len(p.threads) == 0 {
		a.ended = append(a.ended, p)
	}
	if len(a.ended) > keptAfterExit {
		if len(a.ended[0].threads) == 0 {
			a.dropProcess(a.ended[0])
		}
		a.ended[0], a.ended = nil, a.ended[1:]
	}
}

// count adds a sample to its process and thread, which enter the profile with their first.
func (a *analysis) count(p *process, s *sample, key profile.SiteKey) {
	if p.recorded == nil {
		p.recorded = &profile.Process{PID: int32(p.pid), Client: a.recorder.String()}
		p.threadIndex = map[uint32]int{}
		p.index = a.profile.AddProcess(p.recorded)
	}
	i, seen := p.threadIndex[s.tid]
	if !seen {
		i = len(p.recorded.Threads)
		p.threadIndex[s.tid] = i
		p.recorded.Threads = append(p.recorded.Threads, profile.Thread{TID: int32(s.tid)})
	}
	thread := &p.recorded.Threads[i]
	thread.Name = a.threadNames[s.tid]
	p.recorded.Name = a.threadNames[p.pid]
	if a.arch != nil {
		p.recorded.Arch = p.space.Arch().Name
	}
	thread.Add(profile.Counters{Samples: 1, Period: int64(s.period)})
	key.Process = p.index
	a.profile.AddSample(key, int64(s.period))
}
