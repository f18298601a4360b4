// Package client provides the library that nativehook loads into a program.
//
// A release build carries it ready-made for each architecture. Any other build
// carries the C source in src, and compiles it once into the user's cache.
package client

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed src
var source embed.FS

// A Unit is a source file in src that makes a library.
type Unit string

// The libraries.
const (
	Hook Unit = "client"
	App  Unit = "app" // the same client, as OpenHarmony's libnative_hook.z.so
	Demo Unit = "demo"
)

// prebuilt holds UNIT-ARCH.so for each architecture in a release build, and is empty otherwise.
var prebuilt fs.FS = embed.FS{}

var commonFlags = []string{
	"-std=gnu11", "-O2", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fvisibility=hidden", "-fno-stack-protector",
	"-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-fasynchronous-unwind-tables", "-Wl,-z,now,-z,noexecstack,--eh-frame-hdr,--hash-style=both",
}

var archFlags = map[string][]string{
	"amd64": {"-mprfchw"},
	"arm64": {"-mno-outline-atomics"},
	"arm":   {"-marm"},
}

// Compiler returns the C compiler to use: $CC, or else cc.
func Compiler() []string { return strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc")) }

// Compile builds the library for a GOARCH. compiler is a command and its first arguments.
func (u Unit) Compile(compiler []string, arch, output string) error {
	dir, err := os.MkdirTemp(filepath.Dir(output), "source-") // where no other user can change it
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, source); err != nil {
		return err
	}
	cmd := exec.Command(compiler[0], compiler[1:]...)
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	cmd.Args = append(append(cmd.Args, commonFlags...), archFlags[arch]...)
	switch u {
	case App:
		cmd.Args = append(cmd.Args, "-fno-plt", "-Wl,-soname,libnative_hook.z.so,--build-id")
	case Demo:
		cmd.Args = append(cmd.Args, debugFlags(filepath.Join(dir, "src"))...)
	case Hook:
		cmd.Args = append(cmd.Args, "-Wl,-z,initfirst") // so that it patches an allocator before any constructor calls that
	}
	cmd.Args = append(cmd.Args, "-o", output, filepath.Join(dir, "src", string(u)+".c"), "-lgcc")
	if messages, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the %s %s library with %s: %w: %s", arch, u, compiler[0], err, messages)
	}
	return nil
}

// Library returns the path of the library for a GOARCH, putting it in the cache if need be.
func (u Unit) Library(arch string) (string, error) {
	key := sha256.New()
	build, err := u.builder(arch, key)
	if err != nil {
		return "", err
	}
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("%s-%s-%x.so", map[Unit]string{Hook: "libnativehook", App: "libnative_hook", Demo: "demo"}[u], arch, key.Sum(nil)[:8]))
	if isWhole(path) {
		return path, nil
	}
	// Two recordings may get here at once, and neither must load half a file.
	unfinished := fmt.Sprintf("%s.%d", path, os.Getpid())
	defer os.Remove(unfinished)
	if err := build(unfinished); err != nil {
		return "", err
	}
	if err := seal(unfinished); err != nil {
		return "", err
	}
	return path, errors.Join(os.Chmod(unfinished, 0o755), os.Rename(unfinished, path))
}

// Image returns the library's bytes. A release build then writes no file.
func (u Unit) Image(arch string) ([]byte, error) {
	if image, err := u.prebuiltImage(arch); err == nil {
		return image, nil
	}
	path, err := u.Library(arch)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func (u Unit) prebuiltImage(arch string) ([]byte, error) {
	return fs.ReadFile(prebuilt, fmt.Sprintf("prebuilt/%s-%s.so", u, arch))
}

// builder returns the function that writes the library, and writes to key all that its bytes depend on.
func (u Unit) builder(arch string, key hash.Hash) (func(path string) error, error) {
	if image, err := u.prebuiltImage(arch); err == nil {
		key.Write(image)
		return func(path string) error { return os.WriteFile(path, image, 0o755) }, nil
	}
	compiler := Compiler()
	path, err := exec.LookPath(compiler[0])
	if err != nil {
		return nil, fmt.Errorf("this build of nativehook compiles its client library on first use: install a C compiler, set CC, or use a release build: %w", err)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(key, compiler, path, info.Size(), info.ModTime().Unix(), commonFlags, archFlags[arch])
	files, _ := fs.Glob(source, "src/*")
	for _, name := range files {
		text, _ := source.ReadFile(name) // embedded, so it cannot fail
		key.Write(text)
	}
	return func(path string) error { return u.Compile(compiler, arch, path) }, nil
}
