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
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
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

// serveStock is for a client that the session has admitted.
func (s *Session) serveStock(caller *hook.StockCaller, server *HookSocket, c *choice, user access.Identity) error {
	release := server.options.Release
	archName := c.process.Arch()
	arch := unwind.ArchByName(cmp.Or(archName, runtime.GOARCH))
	target := s.stockTarget(arch, subject.Describe(c.process.PID, "stock "+release.String(), c.attached))
	target.PID, target.User = c.process.PID, user
	target.Maps, _ = c.process.Maps() // without them the loop tries again, and then marks the stacks
	// A 6.1 thread keeps the first interval above 1 that it met, which may be another recording's.
	sampleHere := release == configs.Release61 && s.config.SampleInterval > 1 && server.clients.WasLoaded(c.process)
	if sampleHere {
		s.warnf("process %d may still have an earlier recording's sample_interval, so it sends every block and is sampled here, "+
			"which slows it more; a restart of the app avoids that", target.PID)
	}
	options := hook.StockOptions{
		Release:    release,
		Config:     s.configFor(target),
		Clock:      s.options.Config.ClockID(),
		WordSize:   arch.WordSize,
		Unsure:     archName == "",
		SampleHere: sampleHere,
	}
	if order := s.wantedReport(); order != nil {
		options.WantsReport, options.ReportKind = true, order.kind
	}
	client, err := caller.Accept(options)
	if err != nil {
		caller.Dismiss(release)
		return s.notRecorded(target, "its handshake failed", err.Error())
	}

	target.Client = client
	process := s.serveAdmitted(target, s.equipStock(client))
	<-process.ended
	switch {
	case errors.Is(process.fault, hook.ErrNoRing):
		return s.notRecorded(target, "its client did not take the ring", fmt.Sprintf("%v. %s", process.fault, c.silence().WhyNoRing()))
	case process.last.Events == 0 && process.fault == nil:
		return s.notRecorded(target, "its client never wrote", "it connected, but never wrote an event. "+c.silence().WhyNoEvents())
	}
	return nil
}

// notRecorded lists a target in the trace with a short reason, and returns the longer explanation as an error.
func (s *Session) notRecorded(target record.Target, reason, explanation string) error {
	s.listUnrecorded(target.PID, target.Info.Command, reason)
	return fmt.Errorf("process %d (%s) is not recorded: %s", target.PID, target.Info.Name, explanation)
}

// configFor returns the config for one client. Only on arm64 does it have a choice of how to walk stacks.
func (s *Session) configFor(target record.Target) *pb.NativeHookConfig {
	config := proto.CloneOf(s.config)
	if target.Arch != unwind.ARM64 {
		config.FpUnwind = target.Arch == unwind.AMD64
	}
	if config.FpUnwind != s.config.FpUnwind {
		s.warnf("fp_unwind is %v for process %d: an %s client has no other way", config.FpUnwind, target.PID, target.Arch.Name)
	}
	return config
}

// stockTarget says how a stock client's events are counted.
func (s *Session) stockTarget(arch *unwind.Arch, info *pb.Process) record.Target {
	statistics := s.config.StatisticsInterval > 0
	info.DropsUncounted = !s.config.Blocked
	return record.Target{Facts: subject.Facts{Arch: arch, Info: info}, Counting: stats.Options{
		LateFrees: true, SampledMappings: true, SitesBySize: statistics, SizeClasses: statistics || s.config.MallocFreeMatchingInterval > 0,
	}}
}
