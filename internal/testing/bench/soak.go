package main

import (
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"nativehook/internal/linux/procfs"
)

// soak records a busy program for ten minutes, and shows the daemon's memory as it goes.
func soak() {
	argv := ours("./churn", "4", "1000000000000")
	cmd := exec.Command(argv[0], argv[1:]...)
	check(cmd.Start())
	table("Soak", "Minute", "Daemon resident, MiB", "File, MiB")
	for minute := 1; minute <= 10; minute++ {
		time.Sleep(time.Minute)
		_, size := onlyFile("ours.htrace")
		row(fmt.Sprint(minute), fmt.Sprintf("%.1f", float64(procfs.Resident(cmd.Process.Pid))/mib), fmt.Sprintf("%.1f", size/mib))
	}
	check(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait() // it ends as the program does, by that signal
	fmt.Printf("\n%.0f allocations were recorded.\n", recordedWithin(4, "ours.htrace").Allocations)
}
