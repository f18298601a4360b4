package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"nativehook/configs"
	"nativehook/daemon/internal/configdir"
	"nativehook/daemon/internal/output"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// An app is one file of a config directory.
type app struct {
	source, name string
	request      Request
	config       *configs.Config
}

// A catalog is the apps of all config directories. Of two configs for one app, the later directory's counts.
type catalog struct {
	service *Service
	dirs    []configdir.Dir
	load    func(path string) (Request, error)
	listed  []*app // those of each directory that were known when it was read
}

// LoadApps records, from now on, each process that a file in the directory names. It
// replaces an earlier call's apps. A file that load or the service refuses is only reported.
func (s *Service) LoadApps(dir string, load func(path string) (Request, error)) error {
	return s.LoadAppDirs([]string{dir}, load)
}

// LoadAppDirs is LoadApps for several directories, of which a later one overrides an earlier.
func (s *Service) LoadAppDirs(paths []string, load func(path string) (Request, error)) error {
	dirs, err := configdir.Read(paths)
	if err != nil {
		return err
	}
	c := &catalog{service: s, dirs: dirs, load: load}
	for _, dir := range dirs {
		c.addListed(dir)
		if dir.IsUnlisted {
			s.logf("%s cannot be listed, so a config there is found by its app's name", dir.Path)
		}
	}
	for _, o := range s.ordersWhere(func(o *order) bool { return o.source != "" && !c.has(o.source) }) {
		o.stop()
	}
	s.watchApps(c)
	return nil
}

func (c *catalog) addListed(dir configdir.Dir) {
	for _, path := range dir.Files {
		a := c.read(path)
		if a == nil {
			continue
		}
		earlier := c.listedApp(a.name)
		if earlier != nil && slices.Contains(dir.Files, earlier.source) {
			c.service.logf("skipping %s: %s names %s already", path, earlier.source, a.name)
			continue
		}
		c.listed = slices.DeleteFunc(c.listed, func(other *app) bool { return other == earlier })
		c.listed = append(c.listed, a)
	}
}

func (c *catalog) listedApp(name string) *app {
	if i := slices.IndexFunc(c.listed, func(a *app) bool { return a.name == name }); i >= 0 {
		return c.listed[i]
	}
	return nil
}

func (c *catalog) has(source string) bool {
	return slices.ContainsFunc(c.dirs, func(dir configdir.Dir) bool { return dir.Has(source) })
}

// find returns the config for a process's name, or nil.
func (c *catalog) find(name string) *app {
	listed := c.listedApp(name)
	for _, dir := range slices.Backward(c.dirs) {
		if listed != nil && slices.Contains(dir.Files, listed.source) {
			return listed
		}
		path := dir.Lookup(name)
		if path == "" {
			continue
		}
		if a := c.read(path); a != nil && a.name == name {
			return a
		}
	}
	return nil
}

// atStartup returns the one app that the startup parameter is for: the first that asks for it, or else the first.
func (c *catalog) atStartup() string {
	if len(c.listed) == 0 {
		return ""
	}
	asks := slices.IndexFunc(c.listed, func(a *app) bool { return a.config.Hook.StartupMode })
	return c.listed[max(asks, 0)].name
}

// read returns nil for a config that is refused, and logs why.
func (c *catalog) read(path string) *app {
	a, err := c.parse(path)
	if err != nil {
		c.service.logf("skipping %s: %s", path, strings.TrimPrefix(err.Error(), path+": "))
		return nil
	}
	return a
}

func (c *catalog) parse(path string) (*app, error) {
	if err := configdir.CheckTrust(path); err != nil {
		return nil, err
	}
	request, err := c.load(path)
	if err != nil {
		return nil, err
	}
	config, err := configs.Parse(path, []byte(request.Config))
	if err != nil {
		return nil, err
	}
	name := cmp.Or(config.Hook.ProcessName, configdir.AppName(path))
	switch {
	case device.IsProtected(name) || strings.Contains(name, "/"):
		return nil, fmt.Errorf("a process called %s cannot be recorded", name)
	case config.Hook.Pid > 0 || len(config.Hook.ExpandPids) > 0:
		return nil, errors.New("an app is chosen by process_name, not by pid")
	case request.Format == configs.Text:
		return nil, errors.New("the text of save_file cannot be capped in size")
	}
	config.LimitDiskUse()
	config.Output = cmp.Or(config.Output, name)
	if extension := request.Format.Extension(); !strings.HasSuffix(config.Output, extension) {
		config.Output += extension
	}
	if !filepath.IsAbs(config.Output) {
		config.Output = filepath.Join(request.Dir, config.Output)
	}
	_, err = config.Resolve(configs.Target{Native: !c.service.options.Stock || UsesOwnInApp(""), InApp: UsesOwnInApp("")})
	return &app{path, name, request, config}, err
}

// startApp records one run of an app, in files of its own.
func (s *Service) startApp(a *app, process device.Process, isConnected bool) {
	// The directory is the administrator's, so its sessions are root's.
	o := &order{source: a.source}
	if isConnected {
		o.connected = &process
	}
	config := a.config.Clone()
	config.Hook.Pid = int32(process.PID)
	config.Hook.ProcessName = ""
	config.Hook.StartupMode = false
	runs := output.Runs{Path: config.Output, MaxFiles: config.MaxFiles, InUse: s.isWriting}

	s.naming.Lock() // two runs that start at once must not pick one name
	defer s.naming.Unlock()
	path, isFixed, err := runs.Next(process.PID)
	if isFixed { // a file for each pid could never be removed
		o.options.statisticsPath = output.StatisticsPath(filepath.Dir(path), a.name)
	}
	if err == nil {
		config.Output = path
		err = s.start(o, a.request, config)
	}
	if err == nil {
		err = runs.Prune()
	}
	if err != nil {
		s.logf("%s: %v", a.source, err)
	}
}

func (s *Service) isWriting(path string) bool {
	return len(s.ordersWhere(func(o *order) bool { return o.options.Config.Output == path })) > 0
}

// greetUnchosen starts the session of an app that the startup parameter has sent to us.
func (s *Service) greetUnchosen(process device.Process) {
	s.mutex.Lock()
	watcher := s.apps
	s.mutex.Unlock()
	if watcher == nil {
		return
	}
	a := watcher.catalog.find(procfs.Name(process.PID))
	if a != nil && watcher.claim(process) {
		s.startApp(a, process, true)
	}
}
