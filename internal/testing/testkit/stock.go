package testkit

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// A Machine is an architecture that tests build for and run, by emulation if need be.
type Machine struct{ Arch, Triple, Emulator string }

// The machines.
var (
	AMD64 = Machine{"amd64", "x86_64-linux-gnu", ""}
	ARM64 = Machine{"arm64", "aarch64-linux-gnu", "qemu-aarch64-static"}
	ARM   = Machine{"arm", "arm-linux-gnueabihf", "qemu-arm-static"}

	// Native is the one that the tests run on.
	Native = map[string]Machine{"amd64": AMD64, "arm64": ARM64, "arm": ARM}[runtime.GOARCH]
)

// UnderEmulator is a variable for tests that qemu-user runs. What they start does not inherit the emulator.
const UnderEmulator = "NATIVEHOOK_UNDER_EMULATOR"

// Command prepares to run a static program of the machine.
func (m Machine) Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if m == Native && os.Getenv(UnderEmulator) == "" {
		return Command(t, program, args...)
	}
	if m.Emulator == "" {
		Skip(t, OtherMachine, m.Arch)
	}
	SkipIfShort(t)
	Need(t, m.Emulator)
	if m == ARM64 { // the real signing algorithm is very slow to emulate
		return Command(t, m.Emulator, slices.Concat([]string{"-cpu", "max,pauth-impdef=on", program}, args)...)
	}
	return Command(t, m.Emulator, append([]string{program}, args...)...)
}

// StockApp builds testdata/stock/app.c, which speaks the stock wire of a release such as "5.0.3".
func (m Machine) StockApp(t testing.TB, release string) string {
	t.Helper()
	flags := map[Machine][]string{AMD64: {"-fno-omit-frame-pointer"}, ARM64: {"-mbranch-protection=pac-ret"}, ARM: {"-mthumb", "-funwind-tables"}}[m]
	return Compile(t, m.Triple+"-gcc", "app", append(flags, "-O1", "-static", "-Wl,--eh-frame-hdr", "-Wall", "-Wextra", "-Werror",
		"-DRELEASE="+(strings.ReplaceAll(release, ".", "") + "0")[:3], filepath.Join(Root(), "internal", "testing", "testkit", "testdata", "stock", "app.c"))...)
}

// A Talker is a running program that tells each of its steps in a line.
type Talker struct {
	*exec.Cmd
	Input io.Writer
	lines *bufio.Scanner
}

// StartTalker starts a command, which is killed and has its input closed when the test ends.
func StartTalker(t testing.TB, cmd *exec.Cmd) *Talker {
	t.Helper()
	var input io.WriteCloser
	output, err := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	if err == nil {
		input, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = input.Close(), cmd.Process.Kill(), cmd.Wait() })
	return &Talker{cmd, input, bufio.NewScanner(output)}
}

// TalkTo is for a running program whose input and output are a connection.
func TalkTo(cmd *exec.Cmd, conn io.ReadWriter) *Talker {
	return &Talker{cmd, conn, bufio.NewScanner(conn)}
}

// Expect waits for the program's next lines.
func (p *Talker) Expect(t testing.TB, lines ...string) {
	t.Helper()
	for _, want := range lines {
		p.lines.Scan()
		if p.lines.Text() != want {
			t.Fatalf("%s said %q, want %q", p.Cmd, p.lines.Text(), want)
		}
	}
}

// Next waits for the program's next line. It is "" once the program has ended.
func (p *Talker) Next() string {
	p.lines.Scan()
	return p.lines.Text()
}
