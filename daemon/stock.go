package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"

	"google.golang.org/protobuf/proto"

	"nativehook/configs"
	"nativehook/hook"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/device"
	"nativehook/stats"
	"nativehook/unwind"
)

const (
	// A record may fill a quarter of the ring, so this takes stacks of up to 4 MiB.
	stockRingPages = 4096
	stockDepth     = 100
	// Below this, stacks of a quite ordinary depth no longer fit.
	smallRingPages = 256
)

// ResolveStock resolves a config for the stock client of a release, and clears the fields
// that have no effect there. Unless it came from a file, it gets the whole depth.
func ResolveStock(config *configs.Config, release configs.Release, fromFile bool) (*configs.Config, error) {
	config = config.Clone()
	if hook := config.Hook; !fromFile {
		if !config.Has("max_stack_depth") {
			hook.MaxStackDepth = stockDepth
		}
		hook.SmbPages = cmp.Or(hook.SmbPages, stockRingPages)
		hook.MemtraceEnable = hook.MemtraceEnable || !config.Has("memtrace_enable")
	}
	if runtime.GOARCH == "amd64" && !fromFile && !config.Has("fp_unwind") {
		config.Hook.FpUnwind = true
	}
	resolved, err := config.Resolve(configs.Target{Release: release, Arch: runtime.GOARCH})
	if err != nil {
		return nil, err
	}
	resolved.ClearIneffective()
	if hook := resolved.Hook; !hook.FpUnwind && hook.SmbPages < smallRingPages {
		resolved.Notes = append(resolved.Notes, fmt.Sprintf("smb_pages is small for copies of the stack: one above %d KiB can be lost, or stall its thread", hook.SmbPages))
	}
	return resolved, nil
}

// serveStock records a client to its end. Its error says why nothing could be recorded.
func (s *Session) serveStock(caller *hook.StockCaller, release configs.Release, process device.Process, user identity, attached string) error {
	if !s.admit() {
		caller.Dismiss(release)
		return nil
	}
	defer s.processes.Done()
	name := process.Arch()
	t := s.stockTarget(unwind.ArchByName(cmp.Or(name, runtime.GOARCH)), describe(process.PID, "stock "+release.String(), attached))
	t.pid, t.user, t.admitted = process.PID, user, true
	config := proto.CloneOf(s.config)
	if fp := map[*unwind.Arch]bool{unwind.ARM64: config.FpUnwind, unwind.AMD64: true}[t.arch]; fp != config.FpUnwind {
		config.FpUnwind = fp
		s.warnf("fp_unwind is %v for process %d: an %s client has no other way", fp, t.pid, t.arch.Name)
	}
	t.maps, _ = process.Maps() // without them the loop tries again, and then marks the stacks
	client, err := caller.Accept(hook.StockOptions{
		Release: release, Config: config, Clock: s.options.Config.ClockID(), WordSize: t.arch.WordSize, Unsure: name == "",
	})
	if err != nil {
		caller.Dismiss(release)
		return fmt.Errorf("process %d (%s) is not recorded: %w", t.pid, t.info.Name, err)
	}
	t.client = client
	if err := <-s.serve(t); errors.Is(err, hook.ErrWrongDialect) {
		return fmt.Errorf("process %d (%s) is not recorded: %w, so it does not speak the wire of %v; see --dialect", t.pid, t.info.Name, err, release)
	}
	return nil
}

// stockTarget says how a stock client's events are counted.
func (s *Session) stockTarget(arch *unwind.Arch, info *pb.Process) target {
	statistics := s.config.StatisticsInterval > 0
	info.DropsUncounted = !s.config.Blocked
	return target{arch: arch, info: info, heap: stats.Options{
		LateFrees: true, SampledMappings: true, SitesBySize: statistics, SizeClasses: statistics || s.config.MallocFreeMatchingInterval > 0,
	}}
}

// handleStock acts on what only the stock client tells. It logs mappings one by one.
func (p *process) handleStock(ev *event.Event) {
	switch ev.Kind {
	case event.ModuleMap:
		if p.code.remove(ev.Addr, ev.Addr+ev.Size); ev.Executable {
			p.code.add([]unwind.Mapping{{Start: ev.Addr, End: ev.Addr + ev.Size, Offset: ev.Offset, Path: string(ev.Text), Executable: true}})
		}
	case event.Munmap:
		p.code.remove(ev.Addr, ev.Addr+ev.Size)
	case event.ScriptStack:
		p.stacks.scripts.define(ev.Chain, ev.Text)
	case event.AllocatorStats:
		if p.session.config.DumpNmd && !p.dumped {
			p.dumped = true
			if err := p.saveAllocatorStats(ev.Text); err != nil {
				p.notef("the allocator's statistics are not saved: %v", err)
			}
		}
	}
}

// saveAllocatorStats writes the stock daemon's file, but beside the trace.
func (p *process) saveAllocatorStats(text []byte) error {
	name, dir := strconv.Itoa(p.pid), "."
	if p.session.config.ProcessName == string(p.info.Name) && len(p.info.Name) > 0 {
		name = string(p.info.Name)
	}
	if out := p.session.first; out.file != nil && !out.file.IsStream() {
		dir = filepath.Dir(out.path)
	} else if p.session.options.sink != nil { // only hiprofilerd knows where the trace is
		dir = device.ScratchDir
	}
	path := filepath.Join(dir, "nmd_"+name+".txt")
	file, err := p.session.create(path)
	if err != nil {
		return err
	}
	if _, err = file.Write(text); err == nil {
		err = file.Publish()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		p.notef("the allocator's statistics of process %d are in %s", p.pid, path)
	}
	return err
}
