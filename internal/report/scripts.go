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

func (r *Report) findScripts() bool {
	return slices.ContainsFunc(r.Frames, func(f profile.Frame) bool { return f.Kind == profile.Script })
}

// isInterpreter reports a frame that only runs a script: the runtime's own code, compiled or generated.
func (r *Report) isInterpreter(frame uint32) bool {
	if !r.hasScripts || r.Frames[frame].Kind == profile.Script {
		return false
	}
	return r.Frames[frame].Module == 0 || runtimes.Of(r.moduleOf(frame).Path).Name != ""
}

func (r *Report) isScriptLibrary(c call) bool {
	if !r.hasScripts {
		return false
	}
	return r.isInterpreter(c.frame) || packagePlaces.MatchString(r.moduleOf(c.frame).Path) || javaPackages.MatchString(c.Function)
}
