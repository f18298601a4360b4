package daemon

import (
	"os"
	"slices"
	"sync"
	"time"

	"nativehook/daemon/internal/configdir"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

const (
	scanInterval = 100 * time.Millisecond
	// settleScans is for how many scans a new process is looked at each time: it has yet to
	// take its name and catch the signal. An older one is looked at once in that many.
	settleScans = 20
)

// An appWatcher looks through /proc for the apps that the startup parameter has no room for.
type appWatcher struct {
	service *Service
	catalog *catalog
	startup string    // the name that connects by itself, or ""
	taken   *sync.Map // of device.Process: each is recorded once, even across reloads
	stop    chan struct{}
	running sync.WaitGroup

	seen map[int]sighting // by pid, at the latest scan
}

// A sighting is what the scans know of one process.
type sighting struct {
	firstScan int
	name      string
	app       *app // the config for that name, or nil
	asApp     int  // in how many scans it has been an app that was not ready
}

func (s *Service) watchApps(c *catalog) {
	w := &appWatcher{service: s, catalog: c, taken: new(sync.Map), stop: make(chan struct{})}
	s.mutex.Lock()
	old := s.apps
	if old != nil {
		w.taken = old.taken
	}
	s.apps = w
	s.mutex.Unlock()
	if old != nil {
		old.close()
	}

	// One that runs already will not connect by itself. They are listed first, since a later one will.
	startup := c.atStartup()
	running := device.Named(startup)
	if err := w.holdAtStartup(startup); err != nil {
		s.logf("no app is hooked as it starts: %v", err)
	}
	for _, a := range c.listed {
		when := "once it appears"
		if a.name == w.startup {
			when = "from its start"
		}
		s.logf("%s: %s is recorded %s", a.source, a.name, when)
	}
	w.running.Go(func() {
		for _, pid := range running {
			if process, err := device.Find(pid); err == nil && w.startup != "" {
				w.take(c.listedApp(startup), process)
			}
		}
		if w.needsScans() {
			w.poll()
		}
	})
}

// holdAtStartup sets the startup parameter, or clears it for "".
func (w *appWatcher) holdAtStartup(name string) (err error) {
	s := w.service
	if !s.options.Stock {
		return nil
	}
	s.mutex.Lock()
	server := s.server
	s.mutex.Unlock()
	if name != "" && !UsesOwnInApp("") {
		if _, err := s.options.Release(); err != nil {
			return err
		}
	}
	if name != "" {
		server, err = s.hookSocket()
	}
	if server == nil {
		return err
	}
	if err := server.hold(name); err != nil {
		return err
	}
	w.startup = name
	return nil
}

func (w *appWatcher) needsScans() bool {
	return slices.ContainsFunc(w.catalog.listed, func(a *app) bool { return a.name != w.startup }) ||
		slices.ContainsFunc(w.catalog.dirs, func(dir configdir.Dir) bool { return dir.IsUnlisted })
}

func (w *appWatcher) close() {
	close(w.stop)
	w.running.Wait()
}

func (w *appWatcher) poll() {
	ticker := time.NewTicker(scanInterval)
	defer ticker.Stop()
	for number := 1; ; number++ {
		w.scan(number)
		select {
		case <-w.stop:
			return
		case <-ticker.C:
		}
	}
}

func (w *appWatcher) scan(number int) {
	seen := make(map[int]sighting, len(w.seen))
	for _, pid := range procfs.IDs("/proc") {
		process, isKnown := w.seen[pid]
		if !isKnown {
			process.firstScan = number
		}
		isNew := number-process.firstScan <= settleScans
		if pid != os.Getpid() && (isNew || number%settleScans == 0) {
			w.examine(pid, &process, number)
		}
		seen[pid] = process
	}
	w.seen = seen
}

// examine takes a process that is an app, once it is ready to be recorded.
func (w *appWatcher) examine(pid int, seen *sighting, scan int) {
	if name := procfs.Name(pid); name != seen.name {
		seen.name, seen.app = name, nil
		if name != w.startup {
			seen.app = w.catalog.find(name)
		}
	}
	if seen.app == nil {
		return
	}
	process, err := device.Find(pid)
	if _, isTaken := w.taken.Load(process); err != nil || isTaken {
		return
	}
	isReady := seen.asApp > 0 // by the second sighting the loader is done, which our own client needs
	if w.service.options.Stock {
		isReady = process.Hookable() == nil
	}
	if isReady || seen.asApp >= settleScans { // then the log says why it cannot be recorded
		w.take(seen.app, process)
		return
	}
	seen.firstScan = scan
	seen.asApp++
}

func (w *appWatcher) take(a *app, process device.Process) {
	if w.claim(process) {
		w.running.Go(func() { w.service.startApp(a, process, false) })
	}
}

// claim reports whether a process is new to us, and forgets those that have ended.
func (w *appWatcher) claim(process device.Process) bool {
	for earlier := range w.taken.Range {
		if !earlier.(device.Process).Alive() {
			w.taken.Delete(earlier)
		}
	}
	_, taken := w.taken.LoadOrStore(process, true)
	return !taken
}
