package profile

import (
	"math"
	"slices"
	"time"
)

// A Grid is the times at which the timelines of several processes are put side by side.
// Column i ends at time i, and begins where the previous one ends.
type Grid []time.Duration

// Grid returns the time of every moment, or evenly spaced times if there are more than most.
func (p *Profile) Grid(most int) Grid {
	var times Grid
	for _, process := range p.Processes {
		for _, moment := range process.Timeline {
			times = append(times, moment.Time)
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	if len(times) <= most {
		return times
	}
	return evenGrid(times[0], times[len(times)-1], most)
}

func evenGrid(first, last time.Duration, most int) Grid {
	width := (last - first) / time.Duration(most-1)
	even := make(Grid, most)
	for i := range even {
		even[i] = first + width*time.Duration(i)
	}
	even[most-1] = last
	return even
}

// Column returns the column that a time falls in, or len(g) after the last.
func (g Grid) Column(at time.Duration) int {
	column, _ := slices.BinarySearch(g, at)
	return column
}

// Gone returns the first column at whose end a process holds nothing because it has ended, or len(g).
func (g Grid) Gone(process *Process) int {
	if !process.Ended || len(process.Timeline) == 0 {
		return len(g)
	}
	return g.Column(process.Timeline[len(process.Timeline)-1].Time + 1)
}

// Together returns the timeline of all processes as one, without changes. A process that has ended holds nothing.
func (p *Profile) Together(grid Grid) []Moment {
	// Each column first collects the changes in it, and these are then summed up.
	sums := make([]Moment, len(grid)+1)
	for _, process := range p.Processes {
		var held Moment
		change := func(column int, to Moment) {
			for ledger := range Ledgers {
				sums[column].Live[ledger] += to.Live[ledger] - held.Live[ledger]
			}
			sums[column].RSS += to.RSS - held.RSS
			held = to
		}
		for _, moment := range process.Timeline {
			if moment.RSS == 0 { // not known
				moment.RSS = held.RSS
			}
			change(grid.Column(moment.Time), moment)
		}
		change(grid.Gone(process), Moment{})
	}
	var total Moment
	for column, at := range grid {
		total.Time = at
		total.RSS += sums[column].RSS
		for ledger := range Ledgers {
			total.Live[ledger] += sums[column].Live[ledger]
		}
		sums[column] = total
	}
	together := sums[:len(grid)]
	for ledger := range Ledgers {
		p.setHighest(together, ledger)
	}
	return together
}

// setHighest gives each moment the upper bound that Peak describes.
func (p *Profile) setHighest(together []Moment, ledger Ledger) {
	var steps []step
	for index, process := range p.Processes {
		if len(process.Timeline) > 0 {
			steps = p.appendSteps(steps, uint32(index), ledger, math.MaxInt64)
		}
	}
	sortSteps(steps)
	var sum int64
	take := func() {
		sum += steps[0].by
		steps = steps[1:]
	}
	for column := range together {
		moment := &together[column]
		highest := sum
		for len(steps) > 0 && steps[0].time < moment.Time {
			take()
			highest = max(highest, sum)
		}
		moment.Highest[ledger] = highest
		for len(steps) > 0 && steps[0].time == moment.Time { // these begin the next column
			take()
		}
	}
}
