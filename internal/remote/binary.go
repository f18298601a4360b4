package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// findBinary reads the nativehook for a device's architecture. An archive has it beside this
// program, and a package in PREFIX/lib/nativehook.
func findBinary(arch string) ([]byte, error) {
	dirs := []string{os.Getenv("NATIVEHOOK_DIST")}
	if dirs[0] == "" {
		self, err := os.Executable()
		if err == nil {
			self, err = filepath.EvalSymlinks(self)
		}
		if err != nil {
			return nil, err
		}
		dirs = []string{filepath.Dir(self), filepath.Join(self, "..", "..", "lib", "nativehook")}
	}
	name := "nativehook-linux-" + arch
	for _, dir := range dirs {
		if contents, err := os.ReadFile(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return contents, err
		}
	}
	return nil, fmt.Errorf("the device needs %s, which is not in %s; every release archive has it. "+
		"To make one in a checkout, set GOOS=linux, GOARCH=%s and CGO_ENABLED=0, and run `go build -o %s`",
		name, strings.Join(dirs, " or "), arch, filepath.Join(dirs[0], name))
}

// Install puts nativehook on the device, unless the very same file is there, and returns its path.
// It stays for the next job.
func (j *Job) Install(ctx context.Context, onSend func(bytes int)) (string, error) {
	link, installed := j.device.link, j.device.dir+"/nativehook-pushed"
	binary, err := findBinary(j.device.Arch)
	if err != nil {
		return "", err
	}
	if isThere, err := link.Has(ctx, installed, binary); isThere || err != nil {
		return installed, err
	}
	onSend(len(binary))
	sent, err := j.Put(ctx, "binary", binary)
	if err != nil {
		return "", err
	}
	// Only a whole file gets the name, and a recording that runs the older one goes on.
	_, err = link.Run(ctx, fmt.Sprintf("chmod 755 %s && mv -f %s %s", sent, sent, installed))
	return installed, err
}
