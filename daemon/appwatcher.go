package daemon

import (
	"os"
	"sync"
	"time"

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
	apps    map[string]*app
	startup string    // the name that connects by itself, or ""
	taken   *sync.Map // of device.Process: each is recorded once, even across reloads
	stop    chan struct{}
	running sync.WaitGroup

	firstScan map[int]int            // by pid
	sightings map[device.Process]int // of an app that is not yet taken
}

func (s *Service) watchApps(apps map[string]*app, startup string) {
	w := &appWatcher{service: s, apps: apps, taken: new(sync.Map), stop: make(chan struct{})}
	s.mutex.Lock()
	old, server := s.apps, s.server
	if s.apps = w; old != nil {
		w.taken = old.taken
	}
	s.mutex.Unlock()
	if old != nil {
		old.close()
	}
	// One that runs already will not connect by itself. They are listed first, since a later one will.
	running := device.Named(startup)
	var err error
	if s.options.Stock && startup != "" {
		server, err = s.hookServer()
	}
	if server != nil && s.options.Stock {
		if err = server.hold(startup); err == nil {
			w.startup = startup
		}
	}
	if err != nil {
		s.logf("no app is hooked as it starts: %v", err)
	}
	for name, a := range apps {
		s.logf("%s: %s is recorded %s", a.source, name, map[bool]string{true: "from its start", false: "once it appears"}[name == w.startup])
	}
	w.running.Go(func() {
		for _, pid := range running {
			if process, err := device.Find(pid); err == nil && w.startup != "" {
				w.take(apps[startup], process)
			}
		}
		if len(apps) > 1 || len(apps) == 1 && w.startup == "" {
			w.poll()
		}
	})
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
	firstScan, sightings := make(map[int]int, len(w.firstScan)), map[device.Process]int{}
	for _, pid := range procfs.IDs("/proc") {
		first, known := w.firstScan[pid]
		if !known {
			first = number
		}
		if firstScan[pid] = first; number-first > settleScans && number%settleScans != 0 || pid == os.Getpid() {
			continue
		}
		a := w.apps[procfs.Name(pid)]
		if a == nil || a.name == w.startup {
			continue
		}
		process, err := device.Find(pid)
		if _, taken := w.taken.Load(process); err != nil || taken {
			continue
		}
		// By the second sighting the loader is done, which our own client needs.
		seen, stock := w.sightings[process], w.service.options.Stock
		if seen >= settleScans || stock && process.Hookable() == nil || !stock && seen > 0 {
			w.take(a, process)
		} else {
			firstScan[pid], sightings[process] = number, seen+1
		}
	}
	w.firstScan, w.sightings = firstScan, sightings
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
