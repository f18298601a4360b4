package ptrace

import (
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A second stop can come after the kernel has set a call up again, and before the thread has left the kernel.
func TestAWriteThatIsAboutToRestartIsLeftAlone(t *testing.T) {
	writer := exec.Command("dd", "if=/dev/zero", "bs=1M") // which uses write, and not splice
	_, _ = writer.StdoutPipe()                            // nobody reads it
	if err := writer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = writer.Process.Kill(), writer.Wait() })
	for tries := 0; tries < 5000 && CurrentCall(writer.Process.Pid).Number != unix.SYS_WRITE; tries++ {
		time.Sleep(time.Millisecond)
	}

	var rewound, after registers
	err := Do(func() error {
		thread, err := seize(writer.Process.Pid)
		if err != nil {
			return err
		}
		if err := thread.awaitInterrupt(); err != nil {
			return err
		}
		if err := thread.getRegisters(&rewound); err != nil {
			return err
		}
		rewound.Rax, rewound.Rip = rewound.Orig_rax, rewound.Rip-2
		thread.regs = rewound
		err = thread.undoInterruption(thread.before)
		after = thread.regs
		return err
	})
	if err != nil || rewound.Orig_rax != unix.SYS_WRITE || after != rewound {
		t.Errorf("got %v, and the registers\n%+v became\n%+v", err, rewound, after)
	}
}
