package cli

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"nativehook/configs"
	"nativehook/internal/profile"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/words"
)

// How the messages begin that name a place. Those from a device are told anew, with the places here.
const (
	liveAt     = "live at "
	wrote      = "wrote "
	nextReport = "next: nativehook report "
)

func heapSummary(peak string, heap profile.Counters) string {
	size := func(bytes int64) string { return bytesize.Format(uint64(bytes)) }
	return fmt.Sprintf("%s (%s), %s %s, %s in %s not freed", words.Plain(heap.Allocations, "allocation"), size(heap.AllocatedBytes),
		peak, size(heap.PeakBytes), size(heap.LeakedBytes), words.Plain(heap.LeakedAllocations, "block"))
}

// sayWhatIsNext names a recording's files.
func sayWhatIsNext(paths []string, format configs.OutputFormat) {
	var operands []string
	for _, path := range paths {
		operands = append(operands, shellWord(path))
	}
	switch {
	case len(paths) == 0:
	case !format.IsTrace():
		noteLine(wrote + strings.Join(operands, " "))
	default:
		noteLine(nextReport + strings.Join(operands, " "))
	}
}

var (
	plainWord        = regexp.MustCompile(`^[\w./+,:@%=-]+$`)
	plainWindowsWord = regexp.MustCompile(`^[\w./\\+:-]+$`)
)

// shellWord quotes a path so that it can be pasted into a shell as an operand.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if runtime.GOOS == "windows" {
		return windowsWord(path)
	}
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// windowsWord suits both cmd and PowerShell where one spelling can, and otherwise PowerShell.
func windowsWord(path string) string {
	switch {
	case plainWindowsWord.MatchString(path):
		return path
	case strings.ContainsAny(path, "$`“”„"): // these mean something between its double quotes
		return "'" + strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’").Replace(path) + "'"
	}
	return `"` + path + `"`
}
