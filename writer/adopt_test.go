package writer

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAdoptedFileChangesOnlyWhenPublished(t *testing.T) {
	for name, tc := range map[string]struct {
		flags   int
		publish bool
		want    string
	}{
		"a failed start":     {os.O_RDWR, false, "an older, longer text"},
		"from the beginning": {os.O_WRONLY, true, "new, and more"},
		"to be added to":     {os.O_WRONLY | os.O_APPEND, true, "an older, longer textnew, and more"},
	} {
		path := filepath.Join(t.TempDir(), "given")
		_ = os.WriteFile(path, []byte("an older, longer text"), 0o600)
		given, _ := os.OpenFile(path, tc.flags, 0)
		file, err := Adopt(given)
		if err := errors.Join(err, given.Close()); err != nil {
			t.Fatal(err)
		}
		_, err = file.Write([]byte("new"))
		if tc.publish {
			err = errors.Join(err, file.Publish())
		}
		_, later := file.Write([]byte(", and more"))
		err = errors.Join(err, later, file.Close())
		if got, _ := os.ReadFile(path); err != nil || string(got) != tc.want || file.IsStream() != (tc.flags&os.O_APPEND != 0) {
			t.Errorf("%s: the file holds %q, %v", name, got, err)
		}
	}
}

func TestAdoptedPipeThatNobodyReadsFails(t *testing.T) {
	reader, given, _ := os.Pipe()
	defer reader.Close()
	defer given.Close()
	file, err := Adopt(given)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	file.patience = time.Millisecond
	if _, err := file.Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("writing gave %v", err)
	}
}
