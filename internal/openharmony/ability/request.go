package ability

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/binder"
)

// The codes of the interface.
const (
	startCode      = 0
	stopPIDCode    = 1
	stopNameCode   = 2
	startFileCode  = 3
	shortTableCode = 4 // from 5.1.0
)

// A request is one transaction of the interface, decoded.
type request struct {
	code uint32
	hook *pb.NativeHookConfig // of a stop, only the target
	file *os.File

	path       string
	duration   time.Duration
	clock      int32
	isText     bool
	isExtended bool     // it does not count against the limit on sessions
	unused     []string // settings that are given and have no effect

	wantsReport, wantsOnlyReport bool
	reportPID                    int32
	reportKind                   int32
}

// decode reads a request as a release writes it. The parcel has no version of its own.
func decode(release configs.Release, code uint32, parcel *binder.Parcel) (*request, error) {
	in := binder.NewReader(parcel)
	if token := in.Token(); in.Err() == nil && token != descriptor {
		return nil, fmt.Errorf("the request is for the interface %.64q", token)
	}
	r := &request{code: code, hook: new(pb.NativeHookConfig)}
	switch {
	case code == startCode, code == shortTableCode && release >= configs.Release510:
		r.readConfig(in, release)
	case code == stopPIDCode:
		r.hook.Pid = in.Int()
	case code == stopNameCode:
		r.hook.ProcessName = in.Text()
	case code == startFileCode && release == configs.Release41:
		r.file = in.File()
		r.readConfig(in, release)
	case code == startFileCode:
		r.readConfig(in, release)
		r.file = in.File()
	default:
		return nil, fmt.Errorf("%v has no such request", release)
	}
	err := in.Err()
	if err == nil && strings.Contains(r.path+r.hook.ProcessName+r.hook.FileName, "\x00") {
		err = errors.New("a name has a zero byte in it")
	}
	if err != nil {
		r.closeFile()
		return nil, fmt.Errorf("it is not a request of %v: %w", release, err)
	}
	return r, nil
}

func (r *request) closeFile() {
	_ = r.file.Close() // a nil file is fine, and nothing was written to it
}

// readConfig has the fields in their order. Later releases put new ones in between.
func (r *request) readConfig(in *binder.Reader, release configs.Release) {
	hook := r.hook
	hook.Pid = in.Int()
	r.path = in.Text()
	r.duration = time.Duration(in.Uint()) * time.Second
	hook.FilterSize = in.Int()
	hook.SmbPages = in.Int()
	hook.ProcessName = in.Text()
	hook.MaxStackDepth = int32(uint8(in.Uint()))
	hook.MallocDisable = in.Bool()
	hook.MmapDisable = in.Bool()
	hook.FreeStackReport = in.Bool()
	hook.MunmapStackReport = in.Bool()
	hook.MallocFreeMatchingInterval = in.Uint()
	hook.MallocFreeMatchingCnt = in.Uint()
	hook.StringCompressed = in.Bool()
	hook.FpUnwind = in.Bool()
	hook.Blocked = in.Bool()
	hook.RecordAccurately = in.Bool()
	hook.StartupMode = in.Bool()
	hook.MemtraceEnable = in.Bool()
	if release >= configs.Release61 {
		hook.AsyncStackEnable = in.Bool()
		const maskAndRanges = 1 + 5*6
		r.skip(in, "the resource mask and the ranges of GPU sizes", 2*maskAndRanges)
	}
	hook.OfflineSymbolization = in.Bool()
	hook.CallframeCompress = in.Bool()
	hook.StatisticsInterval = in.Uint()
	r.clock = in.Int()
	hook.SampleInterval = in.Uint()
	hook.ResponseLibraryMode = in.Bool()
	if release >= configs.Release500 {
		r.readLaterFields(in, release)
	}
}

func (r *request) readLaterFields(in *binder.Reader, release configs.Release) {
	hook := r.hook
	r.wantsReport = in.Bool()
	if release >= configs.Release510 {
		r.wantsOnlyReport = in.Bool()
	}
	if release >= configs.Release60 {
		isStandalone := in.Bool()
		r.isText = in.Bool() || isStandalone
		if release >= configs.Release61 {
			r.isExtended = in.Bool()
		}
		hook.FileName = in.Text()
	}
	r.reportPID = in.Int()
	r.reportKind = in.Int()
	hook.JsStackReport = in.Int()
	hook.MaxJsStackDepth = uint32(uint8(in.Uint()))
	hook.FilterNapiName = in.Text()
	if release >= configs.Release60 {
		hook.TargetSoName = in.Text()
	}
	if release >= configs.Release510 {
		r.skip(in, "the three watched sizes", 3)
	}
}

// skip passes over words of 32 bits, and notes if any of them is set.
func (r *request) skip(in *binder.Reader, what string, words int) {
	var set uint32
	for range words {
		set |= in.Uint()
	}
	if set != 0 {
		r.unused = append(r.unused, what)
	}
}
