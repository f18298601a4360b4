package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"

	"nativehook/hook/client"
	"nativehook/internal/linux/libraries"
)

// A Program is an executable that can take our client.
type Program struct {
	path, client string
	Argv         []string
	Preload      string // other libraries, as in LD_PRELOAD
	ScriptFrames bool   // have Python, node and the JVM name their frames
}

// FindProgram looks up argv[0] as a shell does and gets the client for it, or says why it cannot be recorded.
func FindProgram(argv []string) (*Program, error) {
	path, err := exec.LookPath(argv[0])
	switch {
	case errors.Is(err, exec.ErrDot): // the user put "." on PATH
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("cannot run %s: program not found", argv[0])
	case err != nil:
		return nil, fmt.Errorf("cannot run %s: %w", argv[0], errors.Unwrap(err))
	}
	arch, err := libraries.PreloadableArch(path)
	if err != nil {
		return nil, fmt.Errorf("cannot record %s: %w", argv[0], err)
	}
	library, err := client.Hook.Library(arch)
	if err != nil && arch != runtime.GOARCH {
		err = fmt.Errorf("cannot record %s, which is built for %s: %w", argv[0], arch, err)
	}
	return &Program{path: path, client: library, Argv: argv, Preload: os.Getenv("LD_PRELOAD")}, err
}

// command returns the program's path and its arguments.
func (p *Program) command() [][]byte {
	command := [][]byte{[]byte(p.path)}
	for _, argument := range p.Argv[1:] {
		command = append(command, []byte(argument))
	}
	return command
}
