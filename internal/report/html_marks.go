package report

import (
	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
)

func (b *pageBuilder) addMarks() {
	b.marks, b.data.Marks = map[string]int{}, []page.Mark{}
	b.CompleteSurvivors()
	for i, mark := range b.Marks() {
		b.marks[mark.Name] = i
		b.data.Marks = append(b.data.Marks, page.Mark{Name: printable.Line(mark.Name), Seconds: mark.Time.Seconds()})
	}
	for index, process := range b.Processes {
		for _, mark := range process.Marks {
			if process.MarkNamed(mark.Name).Number != mark.Number {
				continue
			}
			shown := &b.data.Marks[b.marks[mark.Name]]
			shown.Processes = append(shown.Processes, uint32(index))
		}
		if process.Survivors != nil {
			b.data.Processes[index].Ended = process.LastTime().Seconds()
		}
	}
}

func (v *viewBuilder) addSurvivors() {
	const mostNumbers = 4_000_000
	lists, numbers := make([][]int64, len(v.marks)+1), 0
	for i := range lists {
		lists[i] = []int64{}
	}
	marks := v.Marks()
	for _, process := range v.Processes {
		byNumber := map[uint32]int{}
		if before := profile.MarksBy(marks, process.Started); before > 0 {
			byNumber[0] = before - 1
		}
		add := func(list int, survivors []profile.Survivor) {
			for _, s := range survivors {
				after, isShown := byNumber[s.AfterMark]
				if isShown && v.stacks[s.Site] != noStackIndex {
					lists[list] = append(lists[list], int64(v.stacks[s.Site]), int64(after), s.Allocations, s.Bytes)
					numbers += 4
				}
			}
		}
		for _, mark := range process.Marks {
			if process.MarkNamed(mark.Name).Number != mark.Number { // its own mark of that name comes later
				if earlier, isShown := byNumber[mark.Number-1]; isShown {
					byNumber[mark.Number] = earlier
				}
				continue
			}
			add(v.marks[mark.Name], mark.Survivors)
			byNumber[mark.Number] = v.marks[mark.Name]
		}
		add(len(v.marks), process.Survivors)
	}
	v.view.Survivors = lists
	if numbers > mostNumbers || v.Lacks.Survivors {
		v.view.Survivors = [][]int64{}
		v.Notef("too much stayed between the marks for one page; report --from MARK --to MARK shows it")
	}
}
