// Package binder serves one object over the kernel's binder driver, in OpenHarmony's parcel format.
//
// It uses only the standard ioctls, so it also runs on a mainline kernel. The driver wants
// each reply from the thread that took the request, so each worker keeps a thread of its own.
package binder

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Transaction is a request to the object.
type Transaction struct {
	Code uint32
	// UID is the sender's effective one. The kernel fills it in, so it cannot be forged.
	UID uint32
	Parcel
}

// A Reply is a parcel, or only a status if that is empty.
type Reply struct {
	Status int32
	Parcel
}

// A Handler answers a transaction. Several may run at once. The descriptors that it does not take are closed.
type Handler func(*Transaction) Reply

// A Server is a process's connection to the driver.
type Server struct {
	driver   int
	received []byte // where the driver puts what is sent to us
	closing  int    // an eventfd
	handle   Handler
	workers  sync.WaitGroup
}

const (
	// Device is where OpenHarmony has the driver.
	Device = "/dev/binder"

	// workers is how many requests are served at once. A stop can take seconds.
	workers = 4

	versionRequest = 0xc0046209 // BINDER_VERSION
	protocol       = 8
)

// Open connects to a driver, and answers requests until Close. None can come before CallManager has handed our object out.
// failed hears of a worker that the driver has turned away.
func Open(path string, handle Handler, failed func(error)) (*Server, error) {
	s := &Server{handle: handle}
	if err := s.open(path); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for range workers {
		s.workers.Go(func() {
			if err := s.onThread((*thread).serve); !errors.Is(err, errClosing) {
				failed(err)
			}
		})
	}
	return s, nil
}

func (s *Server) open(path string) (err error) {
	s.driver, err = unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := s.prepare(); err != nil {
		return errors.Join(err, unix.Close(s.driver))
	}
	return nil
}

func (s *Server) prepare() error {
	version, err := unix.IoctlGetUint32(s.driver, versionRequest)
	if err != nil {
		return fmt.Errorf("it is no binder driver: %w", err)
	}
	if version != protocol {
		return fmt.Errorf("its protocol is %d, and nativehook speaks %d", version, protocol)
	}
	s.received, err = unix.Mmap(s.driver, 0, 1<<20-2*os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	s.closing, err = unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return errors.Join(err, unix.Munmap(s.received))
	}
	return nil
}

// CallManager sends a request to the driver's context manager, and waits for its reply.
func (s *Server) CallManager(code uint32, request *Parcel, limit time.Duration) (reply Reply, err error) {
	err = s.onThread(func(t *thread) error {
		reply, err = t.call(code, request, time.Now().Add(limit))
		return err
	})
	return reply, err
}

// Close returns when the requests under way have their replies. The driver then tells the manager that we have gone.
func (s *Server) Close() error {
	_, err := unix.Write(s.closing, le.AppendUint64(nil, 1))
	s.workers.Wait()
	return errors.Join(err, unix.Munmap(s.received), unix.Close(s.driver), unix.Close(s.closing))
}
