package cli

import (
	"fmt"
	"strings"
	"testing"
)

func TestAWarningAboutManyProcessesIsNotRepeated(t *testing.T) {
	var lines []string
	warn := newMergingWarner(func(line string) { lines = append(lines, line) })
	for pid := range 200 {
		warn(fmt.Sprintf("process %d (cc1) maps memory itself", pid))
	}
	warn("process 7 (ld) lost events")
	if len(lines) != 4 || !strings.Contains(lines[2], "further processes") || lines[3] != "process 7 (ld) lost events" {
		t.Errorf("got %q", lines)
	}
}
