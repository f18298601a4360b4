package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/formats/trace"
	"nativehook/internal/linux/signals"
	"nativehook/internal/profile"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/words"
)

func sumOf(processes []daemon.Summary) (sum daemon.Summary) {
	sum.Others = -1
	for _, p := range processes {
		sum.Add(p)
	}
	return sum
}

// summarize tells what a finished session saw, and what to type next.
func (o *recordOptions) summarize(session *daemon.Session, format configs.OutputFormat) {
	warnOfUnrecorded(session.Unrecorded())
	o.summarizeFiles(session.Summaries(), session.Paths(), format)
	if o.leakCheck && !o.quiet {
		sayWhatWasLost(session.Paths())
	}
}

// sayWhatWasLost reads the figure from the files, so that it is the one that report gives.
func sayWhatWasLost(paths []string) {
	p, err := trace.Read(paths, trace.Options{})
	if err != nil || !p.LeakChecked() { // a pipe or a text file cannot be read, and a check that did not run has said so
		return
	}
	heap := p.Totals(profile.Heap)
	figure := fmt.Sprintf("%s lost in %s", bytesize.Format(uint64(heap.LostBytes+heap.IndirectlyLostBytes)), words.Plain(heap.LostBlocks+heap.IndirectlyLostBlocks, "block"))
	if heap.UncheckedBytes > 0 {
		figure += ", and " + bytesize.Format(uint64(heap.UncheckedBytes)) + " could not be checked"
	}
	notef("leak check: %s", figure)
}

func warnOfUnrecorded(processes []string) {
	const mostShown = 5
	for _, process := range processes[:min(len(processes), mostShown)] {
		notef("unrecorded: %s", process)
	}
	if len(processes) > mostShown {
		notef("unrecorded: %d more, which the report lists", len(processes)-mostShown)
	}
}

func (o *recordOptions) summarizeFiles(processes []daemon.Summary, paths []string, format configs.OutputFormat) {
	sum := sumOf(processes)
	switch {
	case len(processes) == 0:
		notef("no process connected, so nothing was recorded: the client library was not loaded, or could not reach us")
	case sum.Heap.Allocations == 0 && sum.Traced > 0:
		o.remark(fmt.Sprintf("%s and %s were seen, and no heap block", words.Plain(int64(sum.Traced), "traced block"), words.Plain(int64(sum.Mapped), "mapping")))
	case sum.Heap.Allocations == 0:
		o.remark("no allocation was seen: the program may allocate nothing, have an allocator that needs --allocator, or be filtered out by the config")
	}
	if o.quiet {
		if sum.Lost > 0 {
			notef("%s lost", words.Plain(int64(sum.Lost), "event"))
		}
		return
	}
	scope, peak := "", "peak"
	if len(processes) > 1 {
		scope = fmt.Sprintf("%d processes, ", sum.Others+1)
		peak = "highest peak"
	}
	if sum.Estimated {
		scope += "an estimated "
	}
	heap := sum.Heap
	counters := profile.Counters{
		Allocations: int64(heap.Allocations), AllocatedBytes: int64(heap.AllocatedBytes), PeakBytes: int64(heap.PeakBytes),
		LeakedAllocations: int64(heap.LiveAllocations), LeakedBytes: int64(heap.LiveBytes),
	}
	notef("%s%s, %s lost", scope, heapSummary(peak, counters), words.Plain(int64(sum.Lost), "event"))
	if advice := sizeAdvice(paths, format); advice != "" {
		notef("%s", advice)
	}
	sayWhatIsNext(paths, format)
}

// sizeAdvice mentions the compressed format if a plain trace has become large.
func sizeAdvice(paths []string, format configs.OutputFormat) string {
	const large = 100 << 20
	if format != "" && format != configs.Trace {
		return ""
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil && info.Size() > large {
			size := bytesize.Format(uint64(info.Size()))
			return fmt.Sprintf("%s has %s; --format htrace-zlib is several times smaller, and SmartPerf opens it from 5.1.0", shellWord(path), size)
		}
	}
	return ""
}

// showStatus keeps a line of progress on the terminal, and returns the function that
// removes it. Beside a program that writes there too, it keeps to the top right corner.
func (o *recordOptions) showStatus(session *daemon.Session, besideProgram bool) (hide func()) {
	if o.quiet || !term.IsTerminal(int(os.Stderr.Fd())) || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	draw := func(text string) {
		if !signals.InForeground() {
			return
		}
		if width, _, err := term.GetSize(int(os.Stderr.Fd())); besideProgram && err == nil && width > len(text) {
			fmt.Fprintf(os.Stderr, "\x1b7\x1b[1;%dH%s\x1b8", width-len(text), text)
		} else {
			fmt.Fprintf(os.Stderr, "%s\r", text)
		}
	}
	const period = 500 * time.Millisecond
	done, drawing := make(chan struct{}), new(sync.WaitGroup)
	drawing.Go(func() {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for line, before := "", uint64(0); ; {
			select {
			case <-done:
				draw(strings.Repeat(" ", len(line)))
				return
			case <-ticker.C:
			}
			processes := session.Summaries()
			sum := sumOf(processes)
			live := sumOf(slices.DeleteFunc(processes, func(p daemon.Summary) bool { return p.Ended })).Heap.LiveBytes
			rate := (sum.Events - before) * uint64(time.Second/period)
			line = fmt.Sprintf(" %9d events/s, live heap %10s, %d lost ", rate, bytesize.Format(live), sum.Lost)
			before = sum.Events
			draw(line)
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
