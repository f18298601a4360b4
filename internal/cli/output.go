package cli

import (
	"bufio"
	"errors"
	"io"
	"os"

	"nativehook/writer"
)

// writeOutput sends what write produces to a file, or to stdout if path is "" or "-".
// An older file is replaced only by a whole new one, so it may also be an input.
func writeOutput(path string, write func(io.Writer) error) (err error) {
	buffered := func(to io.Writer) error {
		w := bufio.NewWriterSize(to, 64<<10)
		if err := write(w); err != nil {
			return err
		}
		return w.Flush()
	}
	if path == "" || path == "-" {
		return buffered(os.Stdout)
	}
	file, err := writer.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := buffered(file); err != nil {
		return err
	}
	return file.Publish()
}
