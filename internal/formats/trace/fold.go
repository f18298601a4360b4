package trace

import (
	"maps"
	"slices"
	"time"

	"nativehook/internal/profile"
)

// How many processes may have ended before they are folded into one for each program.
const (
	// A report tells them apart for as long as it can.
	mostEndedInAReport = maxProcesses * 9 / 10
	// A follower runs inside the recorder. It folds in batches, and then the rest for each answer.
	mostEndedInAFollower = 1000
	mostEndedInAnAnswer  = 64
)

// foldEnded comes between two batches. It closes the books of the processes that have ended, and forgets them.
func (f *ownFile) foldEnded() {
	limit := mostEndedInAReport
	if f.followed {
		limit = mostEndedInAFollower
	}
	if f.unfolded < limit || f.windowed() {
		return
	}
	f.unfolded = 0
	f.applyReaped()
	closed := map[*profile.Process]bool{}
	maps.DeleteFunc(f.processes, func(id uint32, process *ownProcess) bool {
		if id == 1 || !process.CanBeFolded() { // the first stands for the file
			return false
		}
		process.close()
		closed[process.Process] = true
		key := processID{process.Recording, process.PID, time.Duration(process.startedNs)}
		delete(f.ownReader.processes, key)
		delete(f.reaped, idOf(process.Process))
		return true
	})
	isClosed := func(b *book) bool { return closed[b.Process] }
	f.books = slices.DeleteFunc(f.books, isClosed)
	f.forget(isClosed)
	isOpen := map[*profile.Process]bool{}
	for _, b := range f.books {
		isOpen[b.Process] = true
	}
	processes, sites := f.profile.FoldEnded(func(process *profile.Process) bool { return !isOpen[process] })
	f.profile.IndexSites()
	live := make([]int64, len(f.profile.Sites))
	for old, site := range sites {
		live[site] = f.live[old]
	}
	f.live = live
	for _, b := range f.books {
		b.renumber(processes, sites)
	}
}

func (b *book) renumber(processes, sites []uint32) {
	b.index = processes[b.index]
	for i := range b.accounts {
		b.accounts[i].site = sites[b.accounts[i].site]
	}
	inherited := map[uint32][]uint32{}
	for site, accounts := range b.inherited {
		inherited[sites[site]] = accounts
	}
	b.inherited = inherited
	for _, rows := range []map[survivorKey]profile.Survivor{b.survivors.rows, b.survivors.previewed} {
		for key, row := range rows {
			row.Site = b.accounts[key.account].site
			rows[key] = row
		}
	}
}

// foldForAnswer keeps an answer small, however many processes have ended.
func foldForAnswer(p *profile.Profile) {
	ended := 0
	for _, process := range p.Processes {
		if process.CanBeFolded() {
			ended += max(process.StandsFor, 1)
		}
	}
	if ended > mostEndedInAnAnswer {
		p.FoldEnded(func(process *profile.Process) bool { return process != p.Processes[0] })
	}
}
