package report

import (
	"regexp"
	"slices"

	"nativehook/internal/linux/runtimes"
	"nativehook/internal/profile"
)

// Where scripts have frames, their runtime and its packages are library code, as libc is to a C program.

var (
	// packagePlaces hold a runtime's standard library and installed packages, as scripts or as native modules.
	packagePlaces = regexp.MustCompile(`/lib(?:64)?/python3[\d.]*t?/|/(?:site|dist)-packages/|/numpy(?:\.libs)?/|^<frozen |^node:|/node_modules/|` +
		`/lib(?:ffi|java|jli|zip|nio|net|jimage)\.so`)
	javaPackages = regexp.MustCompile(`^(?:java|javax|jdk|sun|com\.sun)\.`)
	// cgoNames are Go's runtime, and the wrappers between Go and C.
	cgoNames = regexp.MustCompile(`^runtime\.|^_cgo_|\._Cfunc_|\._cgo_cmalloc|^x_cgo_`)
)

func (b *blame) findScripts() bool {
	return slices.ContainsFunc(b.Frames, func(f profile.Frame) bool { return f.Kind == profile.Script })
}

// isInterpreter reports a frame that only runs a script: the runtime's own code, compiled or generated.
func (b *blame) isInterpreter(frame uint32) bool {
	if !b.hasScripts || b.Frames[frame].Kind == profile.Script {
		return false
	}
	return b.Frames[frame].Module == 0 || runtimes.Of(b.moduleOf(frame).Path).Name != ""
}

func (b *blame) isScriptLibrary(c call) bool {
	if !b.hasScripts {
		return false
	}
	return b.isInterpreter(c.frame) || packagePlaces.MatchString(b.moduleOf(c.frame).Path) || javaPackages.MatchString(c.Function)
}
