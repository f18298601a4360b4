package access

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/unwind"
)

func TestRootReadsNothingThatTheClientCouldNot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root has more rights than its clients")
	}
	secret, err := os.CreateTemp("", "secret")
	if err != nil {
		t.Fatal(err)
	}
	defer os.Remove(secret.Name())
	defer secret.Close()
	var stat unix.Stat_t
	_ = unix.Fstat(int(secret.Fd()), &stat)
	nobody := Process{PID: os.Getpid(), User: Identity{UID: 65534, GID: 65534}}
	root := Process{PID: os.Getpid()}
	for _, m := range []unwind.Mapping{{Path: secret.Name()}, {Path: "/gone", Inode: stat.Ino, Deleted: true}} {
		if f, err := nobody.OpenMapped(m); err == nil {
			t.Errorf("%+v: %s was opened for another user", m, f.Name())
		}
		if f, err := root.OpenMapped(m); err != nil {
			t.Errorf("%+v: %v", m, err)
		} else {
			f.Close()
		}
	}
	if _, err := root.OpenMapped(unwind.Mapping{Path: "/dev/null"}); err == nil {
		t.Error("a device was opened")
	}
}
