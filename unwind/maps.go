package unwind

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"nativehook/internal/text/decode"
)

// A Mapping is a range of addresses and the file behind it.
type Mapping struct {
	Start, End, Offset, Inode uint64
	Path                      string // empty or in brackets when there is no file
	Executable, Deleted       bool
}

// HasFile reports whether Path names a file and not anonymous memory.
func (m Mapping) HasFile() bool {
	if strings.HasPrefix(m.Path, "/memfd:libnativehook-") { // our client, as an attach loads it
		return true
	}
	if strings.HasPrefix(m.Path, "/dev/nativehook/") { // and as root preloads it on a read-only system
		return true
	}
	if strings.HasPrefix(m.Path, "/dev/shm/") { // a file system like any other
		return true
	}
	for _, prefix := range []string{"//anon", "/memfd:", "/dev/", "/anon_hugepage", "/SYSV"} {
		if strings.HasPrefix(m.Path, prefix) {
			return false
		}
	}
	return m.Path != "" && m.Path[0] != '['
}

// ParseMaps reads the text of /proc/PID/maps.
func ParseMaps(text []byte) ([]Mapping, error) {
	var mappings []Mapping
	for i, line := range strings.Split(decode.Text(text), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		m, ok := parseMapping(strings.TrimSuffix(line, "\r"))
		if !ok {
			return nil, fmt.Errorf("line %d: %.80q is not START-END PERMISSIONS OFFSET DEVICE INODE [PATH]", i+1, line)
		}
		mappings = append(mappings, m)
	}
	return mappings, nil
}

func parseMapping(line string) (m Mapping, ok bool) {
	var fields [5]string
	for i := range fields {
		fields[i], line, _ = strings.Cut(strings.TrimLeft(line, " "), " ")
	}
	start, end, _ := strings.Cut(fields[0], "-")
	var errs [4]error
	m.Start, errs[0] = strconv.ParseUint(start, 16, 64)
	m.End, errs[1] = strconv.ParseUint(end, 16, 64)
	m.Offset, errs[2] = strconv.ParseUint(fields[2], 16, 64)
	m.Inode, errs[3] = strconv.ParseUint(fields[4], 10, 64)
	m.Executable = strings.Contains(fields[1], "x")
	m.Path, m.Deleted = strings.CutSuffix(strings.TrimLeft(line, " "), " (deleted)")
	m.Path = strings.Clone(strings.ReplaceAll(m.Path, `\012`, "\n")) // the kernel's one escape
	return m, errors.Join(errs[:]...) == nil && m.Start <= m.End
}
