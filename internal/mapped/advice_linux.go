package mapped

import "golang.org/x/sys/unix"

func release(pages []byte) { _ = unix.Madvise(pages, unix.MADV_DONTNEED) } // advice only

// preferHugePages asks for huge pages, where the system has them, for memory that starts on a page.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
