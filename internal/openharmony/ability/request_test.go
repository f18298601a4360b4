package ability

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
	"nativehook/internal/openharmony/binder"
)

var releases = []configs.Release{configs.Release41, configs.Release500, configs.Release503, configs.Release510, configs.Release60, configs.Release61}

// fullConfig gives each number a value of its own, and sets the flags that a mask chooses.
func fullConfig(release configs.Release, flags uint32) *binder.Parcel {
	p := new(binder.Parcel)
	p.PutToken(descriptor)
	since := func(first configs.Release, values ...any) {
		if release < first {
			return
		}
		for _, value := range values {
			switch value := value.(type) {
			case string:
				p.PutString(value)
			case int:
				p.PutInt(int32(value))
			case rune: // the letter of a flag
				p.PutInt(int32(flags >> (value - 'a') & 1))
			}
		}
	}
	since(configs.Release41, 77, "/data/a b.htrace", 60, 16, 512, "äpp", 30, 'a', 'b', 'c', 'd', 11, 12, 'e', 'f', 'g', 'h', 'i', 'j')
	since(configs.Release61, append([]any{'k'}, slices.Repeat([]any{0}, 62)...)...)
	since(configs.Release41, 'l', 'm', 5, 7, 4096, 'n')
	since(configs.Release500, 'o')
	since(configs.Release510, 'p')
	since(configs.Release60, 'q', 'r')
	since(configs.Release61, 's')
	since(configs.Release60, "text.txt")
	since(configs.Release500, 78, 3, 2, 9, "napi")
	since(configs.Release60, "libapp.so")
	since(configs.Release510, 0, 0, 64)
	return p
}

func TestEachReleasesLayout(t *testing.T) {
	for _, release := range releases {
		for letter := 'a'; letter <= 's'; letter++ {
			got, err := decode(release, startCode, fullConfig(release, 1<<(letter-'a')))
			if err != nil {
				t.Fatalf("%v: %v", release, err)
			}
			on := func(flag rune, since configs.Release) bool { return flag == letter && release >= since }
			want := &pb.NativeHookConfig{
				Pid: 77, FilterSize: 16, SmbPages: 512, ProcessName: "äpp", MaxStackDepth: 30, MallocFreeMatchingInterval: 11, MallocFreeMatchingCnt: 12,
				MallocDisable: on('a', 0), MmapDisable: on('b', 0), FreeStackReport: on('c', 0), MunmapStackReport: on('d', 0),
				StringCompressed: on('e', 0), FpUnwind: on('f', 0), Blocked: on('g', 0), RecordAccurately: on('h', 0), StartupMode: on('i', 0),
				MemtraceEnable: on('j', 0), AsyncStackEnable: on('k', configs.Release61), OfflineSymbolization: on('l', 0), CallframeCompress: on('m', 0),
				StatisticsInterval: 5, SampleInterval: 4096, ResponseLibraryMode: on('n', 0),
			}
			if release >= configs.Release500 {
				want.JsStackReport, want.MaxJsStackDepth, want.FilterNapiName = 2, 9, "napi"
			}
			if release >= configs.Release60 {
				want.FileName, want.TargetSoName = "text.txt", "libapp.so"
			}
			flags := []bool{got.wantsReport, got.wantsOnlyReport, got.isText, got.isExtended, len(got.unused) == 1, got.reportPID == 78 && got.reportKind == 3}
			wantFlags := []bool{
				on('o', configs.Release500), on('p', configs.Release510), on('q', configs.Release60) || on('r', configs.Release60),
				on('s', configs.Release61), release >= configs.Release510, release >= configs.Release500,
			}
			if !proto.Equal(got.hook, want) || !slices.Equal(flags, wantFlags) || got.path != "/data/a b.htrace" || got.duration != time.Minute || got.clock != 7 {
				t.Fatalf("%v with the flag %c: got %+v", release, letter, got)
			}
		}
	}
}

func TestEveryCutRequestIsRefused(t *testing.T) {
	for _, release := range releases {
		whole := fullConfig(release, 0).Data
		for length := range whole {
			if _, err := decode(release, startCode, &binder.Parcel{Data: whole[:length]}); err == nil || !strings.Contains(err.Error(), "of the parcel") {
				t.Fatalf("%v, cut to %d of %d bytes: %v", release, length, len(whole), err)
			}
		}
	}
}

// A fakeRecorder's sessions run until they are stopped.
type fakeRecorder struct {
	jobs     []Job
	sessions []Session
}

func (f *fakeRecorder) Start(_ uint32, job Job) (Session, error) {
	if _, err := job.Config.Resolve(configs.Target{}); err != nil || job.NoTrace {
		return Session{}, errors.Join(err, errors.New("refused"))
	}
	done := make(chan struct{})
	f.jobs = append(f.jobs, job)
	f.sessions = append(f.sessions, Session{Stop: func() { close(done) }, Done: done})
	return f.sessions[len(f.sessions)-1], nil
}

func (f *fakeRecorder) Stop(uint32, int32, string) error { return nil }

func TestFourSessionsUnlessExtended(t *testing.T) {
	const extended = 1 << ('s' - 'a')
	recorder := new(fakeRecorder)
	a := newAbility(configs.Release61, recorder, t.Logf)
	var statuses []int32
	start := func(flags uint32) {
		statuses = append(statuses, a.answer(&binder.Transaction{Code: startCode, Parcel: *fullConfig(configs.Release61, flags)}).Status)
	}
	for range 5 {
		start(0)
	}
	recorder.sessions[0].Stop()
	start(0)
	start(extended)
	if want := []int32{0, 0, 0, 0, refused, 0, 0}; !slices.Equal(statuses, want) {
		t.Errorf("the statuses are %v, want %v", statuses, want)
	}
	config, _ := recorder.jobs[0].Config.Resolve(configs.Target{})
	if hook := config.Hook; hook.Blocked || hook.ProcessName != "" || hook.Clock != "boot" || config.Output != "/data/a b.htrace" {
		t.Errorf("the first job has %v, into %s", hook, config.Output)
	}
}

func FuzzTransaction(f *testing.F) {
	for i, release := range releases {
		f.Add(uint8(i), uint32(startCode), uint32(0), 0, fullConfig(release, 0x5555).Data)
		withFile := fullConfig(release, 0x40).Data
		f.Add(uint8(i), uint32(startFileCode), uint32(hiviewUID), len(withFile), append(withFile, make([]byte, 24)...))
	}
	f.Fuzz(func(t *testing.T, release uint8, code, user uint32, fileAt int, data []byte) {
		file, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		recorder := new(fakeRecorder)
		a := newAbility(releases[int(release)%len(releases)], recorder, func(string, ...any) {})
		request := binder.Transaction{Code: code, UID: user, Parcel: binder.Parcel{Data: data, Files: map[int]*os.File{fileAt: file}}}
		reply := a.answer(&request)
		request.Close()
		a.jobs.close()
		if len(recorder.jobs) > 0 && (reply.Status != 0 || user != 0 && user != hiviewUID) {
			t.Errorf("user %d has started a job, and got status %d", user, reply.Status)
		}
		if file.Close() == nil {
			t.Error("the caller's descriptor is left open")
		}
	})
}
