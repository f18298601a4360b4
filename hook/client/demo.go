package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// debugFlags give the demo source lines, with a path that is relative to the library.
func debugFlags(sourceDir string) []string {
	here, _ := os.Getwd()
	return []string{"-g", "-fno-optimize-sibling-calls", "-fdebug-prefix-map=" + sourceDir + "=.", "-fdebug-prefix-map=" + here + "=."}
}

// DemoProgram returns the path of the demo for a GOARCH. It is named as a program is, and has its source beside it.
func DemoProgram(arch string) (string, error) {
	library, err := Demo.Library(arch)
	if err != nil {
		return "", err
	}
	dir := strings.TrimSuffix(library, ".so")
	program := filepath.Join(dir, "server")
	sourcePath := filepath.Join(dir, "demo.c")
	text, _ := source.ReadFile("src/demo.c") // embedded, so it cannot fail
	longAgo := time.Unix(1, 0)               // a report warns of a source that is newer than its program
	err = errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(sourcePath, text, 0o644), os.Chtimes(sourcePath, longAgo, longAgo))
	if err == nil {
		err = os.Link(library, program)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("installing the demo: %w", err)
	}
	return program, nil
}
