package scripts

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"nativehook/internal/linux/runtimes"
)

func TestOnlyFilesThatWeCausedAreRemoved(t *testing.T) {
	const pid = 1 << 23
	ours := fmt.Sprintf("isolate-0x1f-%d-v8.log", pid)
	for name, tc := range map[string]struct {
		file      string
		age       time.Duration
		turnedOn  bool
		asked     runtimes.Files
		isRemoved bool
	}{
		"ours":                     {file: ours, turnedOn: true, isRemoved: true},
		"we turned nothing on":     {file: ours},
		"the user asked for a log": {file: ours, turnedOn: true, asked: runtimes.Files{Log: true}},
		"older than the recording": {file: ours, turnedOn: true, age: time.Hour},
		"another process's":        {file: "isolate-0x1f-7-v8.log", turnedOn: true},
	} {
		path := filepath.Join(t.TempDir(), tc.file)
		written := time.Now().Add(-tc.age)
		if os.WriteFile(path, nil, 0o600) != nil || os.Chtimes(path, written, written) != nil {
			t.Fatal("cannot write", path)
		}
		session := &Session{TurnedOn: tc.turnedOn}
		session.add(litterer{pid, uint32(os.Geteuid()), filepath.Dir(path), tc.asked, time.Now()})
		session.RemoveLeftovers()
		if _, err := os.Stat(path); (err != nil) != tc.isRemoved {
			t.Errorf("%s: stat gives %v", name, err)
		}
	}
}
