package access

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/internal/testing/testkit"
	"nativehook/unwind"
)

func TestRootReadsNothingThatTheClientCouldNot(t *testing.T) {
	testkit.NeedRoot(t)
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

// makeTree runs a script in a new directory that everyone may enter.
func makeTree(t *testing.T, script string) string {
	testkit.NeedRoot(t)
	dir := t.TempDir()
	testkit.MustRun(t, "sh", "-ec", `cd "$1"; chmod 755 . ..; umask 022;`+script, "sh", dir)
	return dir
}

func TestOurOwnChecksAgreeWithTheKernel(t *testing.T) {
	dir := makeTree(t, `mkdir -m 700 closed; mkdir -m 710 group; mkdir own; touch open secret closed/f group/f own/f own/denied
		chmod 600 secret own/f; chmod 044 own/denied; chgrp 61002 group; chown -R 61001 own; mkfifo pipe
		ln -s closed/f to-closed; ln -s own/../open to-open; ln -s "$1/secret" to-secret; ln -s loop loop`)
	app := Identity{UID: 61001, GID: 61001, Groups: []int{61002}}
	defer func(usual func() bool) { canChangeUser = usual }(canChangeUser)
	for name, want := range map[string]bool{
		"open": true, "group/f": true, "own/f": true, "to-open": true,
		"secret": false, "closed/f": false, "own/denied": false, "to-closed": false, "to-secret": false, "pipe": false, "loop": false,
	} {
		for _, byKernel := range []bool{true, false} {
			canChangeUser = func() bool { return byKernel }
			file, err := app.openBelow("/", dir+"/"+name)
			if (err == nil) != want {
				t.Errorf("%s, by the kernel %v: %v", name, byKernel, err)
			}
			_ = file.Close()
		}
	}
}

func TestOnlyAdministratorsFilesCount(t *testing.T) {
	dir := makeTree(t, `mkdir -m 777 public; mkdir -m 1777 sticky; mkdir -m 771 shell apps; touch ok theirs anyones groups public/f sticky/f shell/f apps/f
		chown 61001 theirs apps; chmod 666 anyones; chmod 664 groups; chgrp 61002 groups; chown -R 2000:2000 shell
		ln -s ok to-ok; ln -s public/f to-public; ln -s ../ok sticky/planted; chown -h 61001 sticky/planted`)
	for name, want := range map[string]bool{
		"ok": true, "to-ok": true, "sticky/f": true, "shell/f": true,
		"theirs": false, "anyones": false, "groups": false, "public/f": false, "apps/f": false, "to-public": false, "sticky/planted": false,
	} {
		if err := OurAdministrators(2000).CheckOnlyTheirs(dir + "/" + name); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
