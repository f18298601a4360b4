package ability

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"nativehook/configs"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// A Recorder runs the sessions. Any goroutine may call it.
type Recorder interface {
	// Start returns once the job records. It keeps its own copy of the job's File.
	Start(caller uint32, job Job) (Session, error)
	// Stop ends the caller's session that has the pid or the name, and waits for its file. Having none is no error.
	Stop(caller uint32, pid int32, name string) error
}

// A Session is a job under way.
type Session struct {
	Stop func()
	Done <-chan struct{}
}

// A Job is one recording of one process.
type Job struct {
	Config *configs.Config // unresolved
	Format string
	// File, unless nil, takes the trace in place of Config.Output.
	File *os.File
	// NoTrace says that only the report is wanted.
	NoTrace bool
	Report  *Report // nil unless one is wanted
}

// A Report asks the client for its allocator's statistics.
type Report struct {
	// Kind is the client's own number: 0 and 2 are the full text at the start, 1 that at the end, and 3 a short table.
	Kind int32
	// Deliver takes the text. It must not block. If it is nil, the text goes where dump_nmd puts it.
	Deliver func(text []byte)
}

const (
	shortTable = 3
	// reportLimit is how long a caller is kept waiting for a report.
	reportLimit = 5 * time.Second

	mostSessions = 4 // as the stock ability
	mostWishes   = 64
)

// A wish is for a report from the next recording of a process.
type wish struct {
	kind int32
	file *os.File // or nil
}

// jobs are the rules by which the stock ability starts sessions.
type jobs struct {
	recorder Recorder
	logf     func(string, ...any)

	mutex   sync.Mutex // held through each start
	running []Session
	wishes  map[device.Process]wish
}

func newJobs(recorder Recorder, logf func(string, ...any)) *jobs {
	return &jobs{recorder: recorder, logf: logf, wishes: map[device.Process]wish{}}
}

// keepReportWish takes the request's file.
func (j *jobs) keepReportWish(r *request) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	process, err := device.Find(int(r.reportPID))
	for other := range j.wishes {
		if other == process || !other.Alive() {
			j.dropWish(other)
		}
	}
	if err == nil && len(j.wishes) >= mostWishes {
		err = fmt.Errorf("reports of %d processes are awaited already", mostWishes)
	}
	if err != nil {
		r.closeFile()
		return err
	}
	j.wishes[process] = wish{r.reportKind, r.file}
	return nil
}

func (j *jobs) dropWish(process device.Process) {
	_ = j.wishes[process].file.Close() // a nil file is fine
	delete(j.wishes, process)
}

func (j *jobs) close() {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for process := range j.wishes {
		j.dropWish(process)
	}
}

// start takes the request's file.
func (j *jobs) start(caller uint32, r *request) error {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	job := Job{File: r.file}
	process, _ := device.Find(int(r.hook.Pid)) // one that is missing has no wish, and the recorder refuses it
	wished, isWished := j.wishes[process]
	if r.wantsReport {
		job = Job{NoTrace: true}
		wished, isWished = wish{r.reportKind, r.file}, true
	}
	texts := make(chan []byte, 1)
	if isWished {
		job.Report = &Report{Kind: wished.kind}
	}
	if wished.file != nil {
		job.Report.Deliver = deliverTo(texts)
	}
	session, err := j.begin(caller, r, job)
	if err != nil {
		r.closeFile()
		return err
	}
	if !r.wantsReport {
		r.closeFile()
		delete(j.wishes, process)
	}
	if wished.file != nil {
		go j.passReport(session, job, texts, wished.file)
	}
	return nil
}

// deliverTo returns a Report.Deliver for a channel with room for one text.
func deliverTo(texts chan<- []byte) func([]byte) {
	return func(text []byte) {
		select {
		case texts <- text:
		default:
		}
	}
}

// awaitText returns nil if the session ends without one, or the limit comes.
func awaitText(session Session, texts <-chan []byte, limit <-chan time.Time) []byte {
	select {
	case text := <-texts:
		return text
	case <-session.Done:
	case <-limit:
	}
	if len(texts) > 0 {
		return <-texts
	}
	return nil
}

// passReport adds a session's report to the end of a file, and closes that.
func (j *jobs) passReport(session Session, job Job, texts <-chan []byte, file *os.File) {
	defer file.Close()
	text := awaitText(session, texts, nil)
	if job.NoTrace {
		session.Stop()
	}
	if text == nil {
		j.logf("process %d sent no report of its allocator", job.Config.Hook.Pid)
		return
	}
	_, _ = file.Seek(0, io.SeekEnd) // a pipe has no end
	if _, err := file.Write(text); err != nil {
		j.logf("the report of an allocator is lost: %v", err)
	}
}

// fetchReport records until the client has sent its report, which is the first thing that it does.
func (j *jobs) fetchReport(caller uint32, r *request) (string, error) {
	texts := make(chan []byte, 1)
	j.mutex.Lock()
	session, err := j.begin(caller, r, Job{NoTrace: true, Report: &Report{Kind: r.reportKind, Deliver: deliverTo(texts)}})
	j.mutex.Unlock()
	if err != nil {
		return "", err
	}
	text := awaitText(session, texts, time.After(reportLimit))
	session.Stop()
	<-session.Done // so that the caller can record the process next
	if text == nil {
		return "", fmt.Errorf("process %d sent no report of its allocator within %v", r.hook.Pid, reportLimit)
	}
	return string(text), nil
}

// begin completes a job from its request, and starts it. It needs the mutex.
func (j *jobs) begin(caller uint32, r *request, job Job) (session Session, err error) {
	j.forgetEnded()
	if len(j.running) >= mostSessions && !r.isExtended {
		return session, fmt.Errorf("%d sessions are running, which is the most over binder", len(j.running))
	}
	job.Config, err = r.config()
	if err != nil {
		return session, err
	}
	if r.isText {
		job.Format = "textproto"
	}
	for _, what := range r.unused {
		j.logf("%s have no effect", what)
	}
	session, err = j.recorder.Start(caller, job)
	if err == nil {
		j.running = append(j.running, session)
	}
	return session, err
}

func (j *jobs) forgetEnded() {
	running := j.running[:0]
	for _, session := range j.running {
		select {
		case <-session.Done:
		default:
			running = append(running, session)
		}
	}
	j.running = running
}

// config returns the settings of a request to start.
func (r *request) config() (*configs.Config, error) {
	hook := r.hook
	target, name := hook.ProcessName, hook.ProcessName
	if hook.Pid > 0 { // which wins over a name
		hook.ProcessName, hook.StartupMode = "", false
		target, name = strconv.Itoa(int(hook.Pid)), procfs.Name(int(hook.Pid))
	}
	switch {
	case target == "":
		return nil, errors.New("the request names no process")
	case name == "hiview": // as the stock ability has it
		return nil, errors.New("hiview cannot be recorded over binder")
	case r.duration == 0:
		return nil, errors.New("a session needs a duration")
	}
	var err error
	hook.Clock, err = configs.ClockName(int(r.clock))
	if err != nil {
		return nil, err
	}
	path := r.path
	if r.isText {
		path = cmp.Or(hook.FileName, path)
	}
	hook.FileName = ""
	config := configs.FromProto(hook)
	config.Duration = r.duration
	config.Output = cmp.Or(path, DefaultOutput(target))
	// A parcel has every field, so its false is not "unset".
	return config, config.Set(fmt.Sprint("blocked=", hook.Blocked))
}

// DefaultOutput is where the stock ability writes the trace of a pid or a name.
func DefaultOutput(target string) string {
	return filepath.Join(device.ScratchDir, "native_memory_"+filepath.Base(target)+".htrace")
}
