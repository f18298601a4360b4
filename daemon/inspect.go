package daemon

import (
	"debug/elf"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/census"
	"nativehook/daemon/internal/leaks"
	"nativehook/daemon/internal/record"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/allocators"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/unwind"
)

// Inspect takes one look at a process, loads nothing into it, and finishes the session.
// The trace of a process whose blocks cannot be found still has its resident memory.
func (s *Session) Inspect(pid int) error {
	target, err := inspectionTarget(pid)
	if err != nil {
		return errors.Join(fmt.Errorf("cannot inspect process %d: %w", pid, err), s.Finish())
	}
	if err := s.Begin(); err != nil {
		return errors.Join(err, s.Finish())
	}
	inspection := new(leaks.Inspection)
	process := s.serve(target, func(loop *record.Loop) features {
		inspection.Parts = loop.Parts()
		loop.Add(inspection)
		loop.Stop() // after one round
		all := s.equipAny(loop, census.NewMappers(inspection.Heap, inspection.Frames.Table(), allocators.IsAllocatorLibrary))
		inspection.TakeCensus = all.censuses.TakeOnly
		return all
	})
	<-process.ended
	err = s.Finish()
	if failure := inspection.Failure(); failure != nil && !errors.Is(failure, leaks.ErrOtherAllocator) {
		err = errors.Join(err, fmt.Errorf("the blocks of process %d were not found, so %s has only its resident memory: %w", pid, s.Paths()[0], failure))
	}
	return err
}

func inspectionTarget(pid int) (target record.Target, err error) {
	status := procfs.ReadStatus(pid)
	group, uids, gids := status.Numbers("Tgid"), status.Numbers("Uid"), status.Numbers("Gid")
	switch {
	case len(group) == 0 || len(uids) < 2 || len(gids) < 2:
		return target, errors.New("there is no such process")
	case group[0] != pid:
		return target, fmt.Errorf("it is a thread of process %d", group[0])
	}
	user := access.OfPeer(&unix.Ucred{Pid: int32(pid), Uid: uint32(uids[1]), Gid: uint32(gids[1])})
	target.Facts = subject.Facts{
		Process: access.Process{PID: pid, User: user},
		Arch:    unwind.ArchByName(runtime.GOARCH),
		Info:    subject.Describe(pid, "", pb.Inspected),
	}
	target.Client = new(noClient)
	memory, err := target.OpenMemory()
	if err != nil {
		return target, ptrace.Explain(pid, err)
	}
	defer memory.Close()
	program, err := elf.Open(procfs.Path(procfs.WithMemory(pid), "exe"))
	if err != nil {
		return target, fmt.Errorf("it runs no program: %w", err)
	}
	defer program.Close()
	if libraries.GoArch(program.Machine) != runtime.GOARCH {
		return target, fmt.Errorf("it is built for %v; use that build of nativehook", program.Machine)
	}
	target.Maps, err = target.ReadMaps()
	return target, err
}

// noClient stands in the loop for the client of a process that has none.
type noClient struct{ isStopped bool }

func (*noClient) Traits() event.Traits           { return event.Traits{} }
func (*noClient) Drain(func(*event.Event)) error { return nil }
func (*noClient) SendRunsTo(func(*event.Run))    {}
func (*noClient) IsHeldUp() bool                 { return false }
func (*noClient) Wait(time.Duration)             {}
func (*noClient) Wake()                          {}
func (c *noClient) Stop()                        { c.isStopped = true }
func (c *noClient) Ended() bool                  { return c.isStopped }
func (*noClient) Lost() uint64                   { return 0 }
func (*noClient) Close() error                   { return nil }
