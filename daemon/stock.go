package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"google.golang.org/protobuf/proto"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/record"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/device"
	"nativehook/stats"
	"nativehook/unwind"
)

// ResolveStock resolves a config for the stock client of a release, and clears the fields
// that have no effect there. Unless it came from a file, it gets the whole depth.
func ResolveStock(config *configs.Config, release configs.Release, fromFile bool) (*configs.Config, error) {
	resolved, err := config.ResolveForRecording(configs.Target{Release: release, Arch: runtime.GOARCH}, fromFile)
	if err != nil {
		return nil, err
	}
	resolved.ClearIneffective()
	return resolved, nil
}

// serveStock records a client to its end. Its error says why nothing could be recorded.
func (s *Session) serveStock(caller *hook.StockCaller, release configs.Release, process device.Process, user access.Identity, attached string) error {
	if !s.admit() {
		caller.Dismiss(release)
		return nil
	}
	defer s.processes.Done()
	name := process.Arch()
	t := s.stockTarget(unwind.ArchByName(cmp.Or(name, runtime.GOARCH)), record.Describe(process.PID, "stock "+release.String(), attached))
	t.PID, t.User = process.PID, user
	config := proto.CloneOf(s.config)
	if fp := map[*unwind.Arch]bool{unwind.ARM64: config.FpUnwind, unwind.AMD64: true}[t.Arch]; fp != config.FpUnwind {
		config.FpUnwind = fp
		s.warnf("fp_unwind is %v for process %d: an %s client has no other way", fp, t.PID, t.Arch.Name)
	}
	t.Maps, _ = process.Maps() // without them the loop tries again, and then marks the stacks
	client, err := caller.Accept(hook.StockOptions{
		Release: release, Config: config, Clock: s.options.Config.ClockID(), WordSize: t.Arch.WordSize, Unsure: name == "",
	})
	if err != nil {
		caller.Dismiss(release)
		return fmt.Errorf("process %d (%s) is not recorded: %w", t.PID, t.Info.Name, err)
	}
	t.Client = client
	recording := s.serveAdmitted(t)
	<-recording.ended
	if err := recording.fault; errors.Is(err, hook.ErrWrongDialect) {
		return fmt.Errorf("process %d (%s) is not recorded: %w, so it does not speak the wire of %v; see --dialect", t.PID, t.Info.Name, err, release)
	}
	return nil
}

// stockTarget says how a stock client's events are counted.
func (s *Session) stockTarget(arch *unwind.Arch, info *pb.Process) record.Target {
	statistics := s.config.StatisticsInterval > 0
	info.DropsUncounted = !s.config.Blocked
	return record.Target{Arch: arch, Info: info, Counting: stats.Options{
		LateFrees: true, SampledMappings: true, SitesBySize: statistics, SizeClasses: statistics || s.config.MallocFreeMatchingInterval > 0,
	}}
}
