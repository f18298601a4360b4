package elf

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
)

// A member is a file stored uncompressed in a zip archive, where a loader can map it.
type member struct {
	name         string
	offset, size int64
}

func findMember(archive io.ReaderAt, size int64, pick func(member) bool) (member, error) {
	directory, err := zip.NewReader(archive, size)
	if err != nil {
		return member{}, fmt.Errorf("reading the archive's directory: %w", err)
	}
	for _, entry := range directory.File {
		if entry.Method != zip.Store || entry.CompressedSize64 > uint64(size) {
			continue
		}
		offset, err := entry.DataOffset()
		m := member{entry.Name, offset, int64(entry.CompressedSize64)}
		if err == nil && offset >= 0 && offset <= size-m.size && pick(m) {
			return m, nil
		}
	}
	return member{}, errors.New("the archive holds no such uncompressed library")
}
