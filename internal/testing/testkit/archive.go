package testkit

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Archive writes a .hap that stores contents uncompressed under name, after two
// other members. It returns the archive's path and where contents start in it.
func Archive(t testing.TB, name string, contents []byte) (path string, offset uint64) {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	add := func(name string, method uint16, contents []byte) error {
		member, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		if err == nil {
			_, err = member.Write(contents)
		}
		return err
	}
	path = filepath.Join(t.TempDir(), "entry.hap")
	err := errors.Join(add("module.json", zip.Deflate, []byte("{}")), add("icon", zip.Store, make([]byte, 5000)), add(name, zip.Store, contents), w.Close())
	err = errors.Join(err, os.WriteFile(path, archive.Bytes(), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	return path, uint64(bytes.Index(archive.Bytes(), contents))
}
