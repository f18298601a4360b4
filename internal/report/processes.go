package report

import (
	"cmp"
	"fmt"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/words"
)

const longestCommand = 80

// describe names one process.
func describe(process *profile.Process) string {
	if process.StandsFor > 0 {
		return fmt.Sprintf("%s (%s that have ended)", process.Name, words.Count(int64(process.StandsFor), "process"))
	}
	if len(process.Command) > 1 && process.Title == "" { // its arguments were asked for
		return fmt.Sprintf("%s %s (pid %d)", process.Name, layout.Elide(strings.Join(process.Command[1:], " "), longestCommand), process.PID)
	}
	if label(process) == "" {
		return fmt.Sprintf("pid %d", process.PID)
	}
	return fmt.Sprintf("%s (pid %d)", label(process), process.PID)
}

// program returns the name of a process's program. A child that is forked after its parent has set
// a title has that title for its name.
func program(process *profile.Process) string {
	name, _, _ := strings.Cut(process.Name, ": ")
	return name
}

// label returns a process's program with its title, such as "nginx: worker process".
func label(process *profile.Process) string {
	switch {
	case process.Title == "":
		return process.Name
	case strings.HasPrefix(process.Title, program(process)):
		return process.Title
	}
	return program(process) + ": " + process.Title
}

// A family is the processes that have one program, or one label.
type family struct {
	group
	processes []uint32
	sites     []uint32
}

// families sorts the processes by a key, and sums their sites. Their peak is what they held at one time.
func (r *Report) families(sites []uint32, ledger profile.Ledger, key func(*profile.Process) string) (families []*family) {
	byKey := map[string]*family{}
	byProcess := make([]*family, len(r.Processes))
	for index, process := range r.Processes {
		name := cmp.Or(key(process), "[unnamed]")
		if byKey[name] == nil {
			byKey[name] = &family{group: group{name: name}}
			families = append(families, byKey[name])
		}
		byProcess[index] = byKey[name]
		byProcess[index].processes = append(byProcess[index].processes, uint32(index))
	}
	for _, id := range sites {
		f := byProcess[r.Sites[id].Process]
		f.sites = append(f.sites, id)
	}
	for _, f := range families {
		f.Counters = r.total(f.sites, ledger)
		f.members = r.countProcesses(f.processes)
	}
	return families
}

// countProcesses also counts those that were folded into one.
func (r *Report) countProcesses(indexes []uint32) (count int) {
	for _, index := range indexes {
		count += max(r.Processes[index].StandsFor, 1)
	}
	return count
}

// describeFamily names a family and says how large it is.
func (r *Report) describeFamily(f *family) string {
	if len(f.processes) == 1 {
		return describe(r.Processes[f.processes[0]])
	}
	return fmt.Sprintf("%s (%s)", f.name, words.Count(int64(f.members), "process"))
}

// peakOf returns the most that some sites held at one time, each as at its own process's peak.
func (r *Report) peakOf(sites []uint32, ledger profile.Ledger) profile.Peak {
	limits := map[uint32]int64{}
	for i := 0; i < len(sites); {
		process, sum := r.Sites[sites[i]].Process, int64(0)
		for ; i < len(sites) && r.Sites[sites[i]].Process == process; i++ {
			sum += r.OwnPeakBytes(sites[i])
		}
		limits[process] += sum
	}
	return r.PeakOf(ledger, limits)
}

// chargePeak gives some sites what they held when their processes together held most, and returns that peak.
func (r *Report) chargePeak(sites []uint32, ledger profile.Ledger) profile.Peak {
	peak := r.peakOf(sites, ledger)
	r.ChargePeak(peak, ledger)
	return peak
}

// total sums sites, except that the peak is what they held at one time.
func (r *Report) total(sites []uint32, ledger profile.Ledger) profile.Counters {
	total := r.sum(sites)
	if len(r.Processes) > 1 {
		total.PeakAllocations = 0
		total.PeakBytes = r.peakOf(sites, ledger).Bytes
	}
	return total
}
