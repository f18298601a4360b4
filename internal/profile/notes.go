package profile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// LongestNote is how many bytes of a note, or of an unrecorded process's command, are kept.
const LongestNote = 4096

const maxNotes = 200

// Unrecorded is a process that ran unseen, wholly or in part.
type Unrecorded struct {
	PID     int32  `json:"pid"`     // 0: not known
	Command string `json:"command"` // with its arguments, unless they are hidden
	Reason  string `json:"reason"`

	program, whole string // the command's first word, and all of it
}

// AddUnrecorded lists a process whose memory the numbers leave out.
func (p *Profile) AddUnrecorded(pid int32, command []string, reason string) {
	whole := shorten(strings.Join(command, " "))
	p.Unrecorded = append(p.Unrecorded, Unrecorded{pid, whole, shorten(reason), shorten(programOf(command)), whole})
}

// Matches reports whether a pattern matches the command, hidden arguments included.
func (u Unrecorded) Matches(pattern *regexp.Regexp) bool { return pattern.MatchString(u.whole) }

func programOf(command []string) string {
	if len(command) == 0 {
		return ""
	}
	return withoutOptions(command[0])
}

// withoutOptions cuts a title, or a first argument that was rewritten to be one, where an option begins.
// Some programs, such as Chromium, join all their arguments into it.
func withoutOptions(title string) string {
	program, _, _ := strings.Cut(title, " -")
	return program
}

// HideArguments leaves only the program of each command. Reports get shared, and arguments may hold secrets.
func (p *Profile) HideArguments() {
	for _, process := range p.Processes {
		process.Name, process.Title = withoutOptions(process.Name), withoutOptions(process.Title)
		if len(process.Command) > 0 {
			process.Command = []string{programOf(process.Command)}
		}
	}
	for i := range p.Unrecorded {
		p.Unrecorded[i].Command = p.Unrecorded[i].program
	}
}

func shorten(text string) string {
	if len(text) <= LongestNote {
		return text
	}
	return strings.ToValidUTF8(text[:LongestNote], "") + "..."
}

// A mergedNote stands for the notes that say the same of different processes.
type mergedNote struct {
	index     int // in Notes
	first     string
	processes map[string]bool // their pids
}

// processInNote matches "process 12" and "process 12 (name)".
var processInNote = regexp.MustCompile(`\bprocess (\d+)(?: \([^)]*\))?`)

// Gist is the same for notes that differ only in the process that they name.
func Gist(note string) string { return processInNote.ReplaceAllLiteralString(note, "") }

// Notef adds a note, unless it is there already. A note that says of one process what an
// earlier one says of another is counted in that one.
func (p *Profile) Notef(format string, args ...any) {
	note := shorten(fmt.Sprintf(format, args...))
	process := processInNote.FindStringSubmatch(note)
	if process == nil {
		p.addNote(note)
		return
	}
	gist := Gist(note)
	merged := p.merged[gist]
	if merged == nil {
		if p.addNote(note) {
			p.merged[gist] = &mergedNote{len(p.Notes) - 1, note, map[string]bool{process[1]: true}}
		}
		return
	}
	merged.processes[process[1]] = true
	if count := len(merged.processes); count > 1 {
		p.Notes[merged.index] = fmt.Sprintf("%s (the same holds for %d processes in all)", merged.first, count)
	}
}

// addNote reports whether the note was added.
func (p *Profile) addNote(note string) bool {
	if len(p.Notes) > maxNotes || slices.Contains(p.Notes, note) {
		return false
	}
	if len(p.Notes) == maxNotes {
		p.Notes = append(p.Notes, "further notes are left out")
		return false
	}
	p.Notes = append(p.Notes, note)
	return true
}
