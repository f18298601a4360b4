package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/output"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// An app is one file of the config directory.
type app struct {
	source, name string
	request      Request
	config       *configs.Config
}

// LoadApps records, from now on, each process that a file in the directory names. It
// replaces an earlier call's apps. A file that load or the service refuses is only reported.
func (s *Service) LoadApps(dir string, load func(path string) (Request, error)) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("cannot read the config directory: %w", err)
	}
	apps, present, startup := map[string]*app{}, map[string]bool{}, ""
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(path, "~") || err == nil && !info.Mode().IsRegular() {
			continue
		}
		present[path] = true
		a, err := s.loadApp(path, load)
		if err == nil && apps[a.name] != nil {
			err = fmt.Errorf("%s names %s already", apps[a.name].source, a.name)
		}
		if err != nil {
			s.logf("skipping %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
			continue
		}
		if apps[a.name] = a; startup == "" || a.config.Hook.StartupMode && !apps[startup].config.Hook.StartupMode {
			startup = a.name
		}
	}
	for _, j := range s.jobsWhere(func(j *job) bool { return j.source != "" && !present[j.source] }) {
		j.stop()
	}
	s.watchApps(apps, startup)
	return nil
}

func (s *Service) loadApp(path string, load func(string) (Request, error)) (*app, error) {
	request, err := load(path)
	if err != nil {
		return nil, err
	}
	config, err := configs.Parse(path, []byte(request.Config))
	if err != nil {
		return nil, err
	}
	name := cmp.Or(config.Hook.ProcessName, configExtension.ReplaceAllString(filepath.Base(path), ""))
	switch {
	case device.IsProtected(name) || strings.Contains(name, "/"):
		return nil, fmt.Errorf("a process called %s cannot be recorded", name)
	case config.Hook.Pid > 0 || len(config.Hook.ExpandPids) > 0:
		return nil, errors.New("an app is chosen by process_name, not by pid")
	case request.Format == "text":
		return nil, errors.New("the text of save_file cannot be capped in size")
	}
	config.LimitDiskUse()
	if config.Output = cmp.Or(config.Output, name); !strings.HasSuffix(config.Output, output.Extension(request.Format)) {
		config.Output += output.Extension(request.Format)
	}
	if !filepath.IsAbs(config.Output) {
		config.Output = filepath.Join(request.Dir, config.Output)
	}
	_, err = config.Resolve(configs.Target{Native: !s.options.Stock})
	return &app{path, name, request, config}, err
}

var configExtension = regexp.MustCompile(`(?i)\.(toml|json|textproto|pbtxt|txt|conf|cfg|config)$`)

// startApp records one run of an app, in files of its own.
func (s *Service) startApp(a *app, process device.Process, connected bool) {
	// The directory is the administrator's, so its sessions are root's.
	j, config := &job{source: a.source}, a.config.Clone()
	if connected {
		j.adopted = &process
	}
	hook := config.Hook
	hook.Pid, hook.ProcessName, hook.StartupMode = int32(process.PID), "", false
	config.Output = output.WithSuffix(config.Output, fmt.Sprintf(".%s-%d", time.Now().Format("20060102-150405"), process.PID))
	if err := s.start(j, a.request, config); err != nil {
		s.logf("%s: %v", a.source, err)
	} else if config.MaxFiles > 0 {
		s.pruneRuns(a)
	}
}

// pruneRuns keeps the newest max_files files of an app's finished runs.
func (s *Service) pruneRuns(a *app) {
	dir, base := filepath.Split(a.config.Output)
	extension := filepath.Ext(base)
	ofRun := regexp.MustCompile(`^(` + regexp.QuoteMeta(strings.TrimSuffix(base, extension)) + `\.\d{8}-\d{6}-\d+)(\.part\d+)?` + regexp.QuoteMeta(extension) + `$`)
	entries, _ := os.ReadDir(dir) // the new run has just been able to write there
	written := map[string]time.Time{}
	for _, entry := range entries {
		run := ofRun.FindStringSubmatch(entry.Name())
		if run == nil || len(s.jobsWhere(func(j *job) bool { return j.options.Config.Output == filepath.Join(dir, run[1]+extension) })) > 0 {
			continue
		}
		if info, err := entry.Info(); err == nil {
			written[entry.Name()] = info.ModTime()
		}
	}
	names := slices.SortedFunc(maps.Keys(written), func(a, b string) int { return cmp.Or(written[b].Compare(written[a]), cmp.Compare(b, a)) })
	for _, name := range names[min(len(names), a.config.MaxFiles):] {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			s.logf("%s: %v", a.source, err)
		}
	}
}

// greetUnchosen starts the session of an app that the startup parameter has sent to us.
func (s *Service) greetUnchosen(process device.Process) {
	s.mutex.Lock()
	w := s.apps
	s.mutex.Unlock()
	if w == nil {
		return
	}
	if a := w.apps[procfs.Name(process.PID)]; a != nil && w.claim(process) {
		s.startApp(a, process, true)
	}
}
