package writer

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// readersPatience is how long a caller may leave its pipe full. The recorded program waits meanwhile.
const readersPatience = 5 * time.Second

// Adopt prepares to write a file that a caller has opened, through a descriptor of our own.
// Unless the caller is at the start of a file that can be rewritten, the output is added as a stream.
func Adopt(open *os.File) (*File, error) {
	f := &File{path: open.Name(), as: asOurselves}
	return f.openWith(func() error {
		fd, err := unix.FcntlInt(open.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := f.adopt(fd); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		return nil
	})
}

func (f *File) adopt(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		return errors.New("it is not open for writing")
	}
	position, err := unix.Seek(fd, 0, io.SeekCurrent)
	if err != nil {
		return f.adoptPipe(fd)
	}
	if err := f.openMemfd(); err != nil {
		return err
	}
	f.given = os.NewFile(uintptr(fd), f.path)
	f.stream = position != 0 || flags&unix.O_APPEND != 0
	return nil
}

func (f *File) adoptPipe(fd int) error {
	if err := unix.SetNonblock(fd, true); err != nil { // which a deadline needs
		return err
	}
	f.File = os.NewFile(uintptr(fd), f.path)
	f.stream, f.published, f.patience = true, true, readersPatience
	return nil
}
