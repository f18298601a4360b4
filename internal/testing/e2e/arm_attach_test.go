package e2e

import (
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"nativehook/hook"
	"nativehook/hook/client"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

// qemu-user has no ptrace, so these tests run each part of an attach that needs none.

func TestAttachPartsOnARM64(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	m := testkit.ARM64
	testkit.Need(t, m.Emulator, m.Triple+"-gcc")
	cmd := testkit.Command(t, "go", "test", "-vet=off", "-count=1", "-v", "-exec", m.Emulator, "./internal/linux/ptrace", "./daemon/internal/inject")
	cmd.Dir, cmd.Env = testkit.Root(), append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0", testkit.UnderEmulator+"=1")
	if result := testkit.Capture(t, cmd); result.Status != 0 || strings.Count(result.Stdout, "--- PASS") < 4 {
		t.Errorf("%s%s", result.Stdout, result.Stderr)
	}
}

func TestInjectedClientRedirectsAndRestoresOnARM64(t *testing.T) {
	t.Parallel()
	m := testkit.ARM64
	compiler, library := m.Triple+"-gcc", filepath.Join(t.TempDir(), "libnativehook.so")
	program := buildProgramWith(t, compiler, "attaches_itself.c")
	if err := client.Hook.Compile([]string{compiler}, m.Arch, library); err != nil {
		t.Fatal(err)
	}
	guest := testkit.StartTalker(t, m.Command(t, "-L", "/usr/"+m.Triple, program, library))
	options := hook.NativeOptions{Config: &pb.NativeHookConfig{MaxStackDepth: 64, SmbPages: 1024, Blocked: true}}
	ring, err := hook.OpenNative(procfs.Path(guest.Process.Pid, "fd/"+guest.Next()), elf.EM_AARCH64, options)
	if err != nil {
		t.Fatal(err)
	}
	defer ring.Close()
	fmt.Fprintln(guest.Input, ring.SharedBytes())

	allocations, live := map[uint64]int{}, map[uint64]bool{}
	count := func(ev *event.Event) {
		switch ev.Kind {
		case event.Malloc:
			allocations[ev.Size]++
			live[ev.Addr] = true
		case event.Free:
			delete(live, ev.Addr)
		}
	}
	for hasEnded := false; !hasEnded; ring.Wait(10 * time.Millisecond) {
		hasEnded = ring.Ended()
		if err := ring.Drain(count); err != nil {
			t.Fatal(err)
		}
	}
	guest.Expect(t, "detached")
	if !maps.Equal(allocations, map[uint64]int{72: 3}) || len(live) != 0 {
		t.Errorf("the allocations by size are %v, and %d are not freed", allocations, len(live))
	}
}
