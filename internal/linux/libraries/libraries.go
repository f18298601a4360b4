// Package libraries knows the system's own libraries by their file names, and the machines that binaries are built for.
package libraries

import (
	"path"
	"regexp"
	"strings"
)

var (
	libcName   = regexp.MustCompile(`^(libc\.so|libc-[\d.]+so|ld-musl-)`)
	loaderName = regexp.MustCompile(`^(ld-linux|ld-[\d.]+so|ld-musl-)`)
	cxxName    = regexp.MustCompile(`^(libstdc\+\+|libc\+\+(abi|_shared)?)[.-]`)
)

// IsLibc reports whether a file is the C library, glibc or musl.
func IsLibc(file string) bool { return libcName.MatchString(path.Base(file)) }

// IsLoader reports whether a file is the dynamic loader. musl's is its C library too.
func IsLoader(file string) bool { return loaderName.MatchString(path.Base(file)) }

// IsMusl reports whether a file is musl, under either of its names.
func IsMusl(file string) bool {
	name := path.Base(file)
	return strings.HasPrefix(name, "ld-musl-") || name == "libc.so"
}

// IsStandard reports whether a file is the standard library of C or of C++.
func IsStandard(file string) bool { return IsLibc(file) || cxxName.MatchString(path.Base(file)) }
