package standinhdc

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// LocalShell runs commands on this machine, as hdcd does: in a session of their own, with one pipe
// for both outputs. When the link drops, the shell alone gets SIGTERM, and the pipe is closed.
func LocalShell(environment []string) Shell {
	return func(ctx context.Context, command string, output io.Writer) {
		ours, theirs, err := os.Pipe()
		if err != nil {
			fmt.Fprintln(output, "[Fail]", err)
			return
		}
		defer ours.Close()
		shell := exec.Command("sh", "-c", command)
		shell.Dir, shell.Env, shell.Stdout, shell.Stderr = "/", environment, theirs, theirs
		shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err = shell.Start()
		_ = theirs.Close()
		if err != nil {
			fmt.Fprintln(output, "[Fail]", err)
			return
		}
		defer context.AfterFunc(ctx, func() {
			_ = ours.Close()
			_ = shell.Process.Signal(syscall.SIGTERM)
		})()
		_, _ = io.Copy(output, ours)
		_ = shell.Wait()
	}
}

// A Cable is a folder that two machines share. Each command has a folder in it, with the files
// command, output, and in the end done. The file dropped says that its link has gone.
type Cable string

const glance = 20 * time.Millisecond

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Shell is the near end, a Shell whose commands Serve runs.
func (c Cable) Shell(ctx context.Context, command string, output io.Writer) {
	job, _ := os.MkdirTemp(string(c), "job")
	_ = os.WriteFile(filepath.Join(job, "command"), []byte(command), 0o644)
	written, err := os.Create(filepath.Join(job, "output"))
	if err != nil {
		fmt.Fprintln(output, "[Fail]", err)
		return
	}
	defer written.Close()
	_ = os.WriteFile(filepath.Join(job, "waiting"), nil, 0o644)
	for ; ctx.Err() == nil; time.Sleep(glance) {
		isDone := exists(filepath.Join(job, "done"))
		if _, _ = io.Copy(output, written); isDone {
			_ = os.RemoveAll(job)
			return
		}
	}
	_ = os.WriteFile(filepath.Join(job, "dropped"), nil, 0o644)
}

// Serve is the far end. It runs commands until ctx ends.
func (c Cable) Serve(ctx context.Context, shell Shell) {
	for ; ctx.Err() == nil; time.Sleep(glance) {
		waiting, _ := filepath.Glob(filepath.Join(string(c), "job*", "waiting"))
		for _, sign := range waiting {
			_ = os.Remove(sign)
			go runJob(ctx, filepath.Dir(sign), shell)
		}
	}
}

func runJob(ctx context.Context, job string, shell Shell) {
	ctx, drop := context.WithCancel(ctx)
	defer drop()
	go func() {
		for ctx.Err() == nil && !exists(filepath.Join(job, "dropped")) {
			time.Sleep(5 * glance)
		}
		drop()
	}()
	command, _ := os.ReadFile(filepath.Join(job, "command"))
	if output, err := os.OpenFile(filepath.Join(job, "output"), os.O_WRONLY, 0); err == nil {
		shell(ctx, string(command), output)
		_ = output.Close()
	}
	_ = os.WriteFile(filepath.Join(job, "done"), nil, 0o644)
}
