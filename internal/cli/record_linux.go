package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
)

func (o *recordOptions) record(program []string) error {
	done, err := o.listening.bind()
	if err != nil {
		return err
	}
	defer done()
	if len(program) == 0 && o.scriptFrames {
		return usagef("--script-frames sets variables for a program that record starts; a running one shows its frames if it writes a perf map")
	}
	if len(program) == 0 {
		return o.recordRunning()
	}
	if len(o.pids) > 0 || o.name != "" || o.startup != "" || o.client == "stock" {
		return usagef("give either a program to run, or -p, -n or --startup")
	}
	return o.recordProgram(program)
}

// sessionOptions joins the command line with the config, which is left unresolved.
func (o *recordOptions) sessionOptions() (daemon.Options, error) {
	config, format, err := o.config()
	if err != nil {
		return daemon.Options{}, err
	}
	options := daemon.Options{
		Config: config, Format: format, Expand: o.expand, CheckWalks: o.checkWalks, LeakCheck: o.leakCheck, InspectAt: o.inspectAt,
		Version: version, Warn: newMergingWarner(o.remark),
	}
	if o.all {
		if err := chooseAllNamed(config.Hook); err != nil {
			return options, err
		}
	}
	options.WideningIntervals = o.chooseIntervals(config, format)
	return options, nil
}

// chooseAllNamed also goes by the kernel's name, since a server's workers often rewrite their arguments.
func chooseAllNamed(hook *pb.NativeHookConfig) error {
	name := hook.ProcessName
	if name == "" || hook.StartupMode {
		return usagef("--all goes with -n NAME")
	}
	var named []int32
	for _, pid := range slices.Sorted(slices.Values(procfs.IDs("/proc"))) {
		ownName := procfs.Name(pid) // a zombie or a kernel thread has none
		if pid != os.Getpid() && ownName != "" && (ownName == name || procfs.Comm(pid) == name) {
			named = append(named, int32(pid))
		}
	}
	if len(named) == 0 {
		return fmt.Errorf("no process is called %s", name)
	}
	hook.ExpandPids = append(hook.ExpandPids, named...)
	hook.ProcessName = ""
	return nil
}

// openSession reports on the resolved config and opens the output, which by default is named after the target.
func (o *recordOptions) openSession(options daemon.Options, target string) (*daemon.Session, error) {
	if err := o.listening.checkOutput(options); err != nil {
		return nil, err
	}
	for _, note := range options.Config.Notes {
		o.remark(note)
	}
	options.Config.Output = cmp.Or(options.Config.Output, daemon.DefaultOutput(target, os.Getpid(), options.Format))
	daemon.KeepHeapSmallLater()
	session, err := daemon.NewSession(options)
	if err == nil {
		o.listening.serve(session.Watch())
	}
	return session, err
}

// nativeOptions are the session's options, resolved for our own client.
func (o *recordOptions) nativeOptions() (daemon.Options, error) {
	options, err := o.sessionOptions()
	if err != nil {
		return options, err
	}
	options.Config, err = daemon.ResolveNative(options.Config, o.configPath != "")
	if err != nil {
		return options, usagef("%s: %w", cmp.Or(o.configPath, "--set"), err)
	}
	return options, o.checkLeakCheck(options.Config)
}

func (o *recordOptions) checkLeakCheck(config *configs.Config) error {
	if hook := config.Hook; o.leakCheck && (hook.SampleInterval > 1 || hook.FilterSize != 0 || hook.MallocDisable || hook.TargetSoName != "") {
		return usagef("--leak-check has to see every block, so it cannot go with sampling or a filter")
	}
	return nil
}
