package debuginfod

import (
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"nativehook/elf"
	"nativehook/internal/testing/testkit"
)

// A store has one debug file, in a directory and on a server.
type store struct {
	dir, url string
	buildID  []byte
	requests atomic.Int32
	token    atomic.Value // of the latest request
}

func newStore(t *testing.T) *store {
	s := &store{dir: t.TempDir(), buildID: []byte{1, 2, 3, 4}}
	program := testkit.Compile(t, "cc", "empty", "-Wl,--build-id=0x01020304", "-shared", "-x", "c", os.DevNull)
	image, err := os.ReadFile(program)
	if err != nil {
		t.Fatal(err)
	}
	put(t, filepath.Join(s.dir, "buildid", hex.EncodeToString(s.buildID), "debuginfo"), string(image))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		s.token.Store(r.Header.Get("X-Token"))
		http.FileServer(http.Dir(s.dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func put(t *testing.T, path, contents string) string {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// find asks a new client, and returns whether it got a file, and its warnings.
func find(t *testing.T, urls string, buildID []byte) (found bool, warnings string) {
	t.Setenv("DEBUGINFOD_URLS", urls)
	silent := func(string) (func(int64, int64), func()) { return func(int64, int64) {}, func() {} }
	path := FromEnvironment(func(message string) { warnings += message }, silent).Find(buildID)
	file, err := elf.Open(path, 0, elf.Options{})
	file.Close()
	return err == nil, warnings
}

func TestEachFormOfAServer(t *testing.T) {
	s := newStore(t)
	for urls, want := range map[string]bool{
		s.url + "/":                              true,
		s.url + "/buildid/":                      true,
		strings.TrimPrefix(s.url, "http://"):     true,
		"file://" + s.dir:                        true,
		"file://" + s.dir + "/none " + s.url:     true,
		"ima:enforcing " + s.url:                 false,
		"ima:enforcing " + s.url + " ima:ignore": false,
		"ima:enforcing ima:ignore " + s.url:      true,
	} {
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		before := s.requests.Load()
		found, warnings := find(t, urls, s.buildID)
		if found != want || strings.Contains(warnings, "signature") == want || !want && s.requests.Load() != before {
			t.Errorf("%s: found is %v, with %q", urls, found, warnings)
		}
	}
}

func TestTheHeadersFileIsSent(t *testing.T) {
	s := newStore(t)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	t.Setenv("DEBUGINFOD_HEADERS_FILE", put(t, filepath.Join(t.TempDir(), "headers"), "X-Token: a:b\nsecret\n"))
	if found, warnings := find(t, s.url, s.buildID); found || !strings.Contains(warnings, "line 2") || strings.Contains(warnings, "secret") {
		t.Errorf("with a bad line, found is %v, with %q", found, warnings)
	}
	put(t, os.Getenv("DEBUGINFOD_HEADERS_FILE"), "\ufeffX-Token: a:b\r\n \r\n")
	if found, _ := find(t, s.url, s.buildID); !found || s.token.Load() != "a:b" {
		t.Errorf("found is %v, and the server got %q", found, s.token.Load())
	}
}

func TestAMissIsRemembered(t *testing.T) {
	s, cache := newStore(t), t.TempDir()
	t.Setenv("DEBUGINFOD_CACHE_PATH", cache)
	for range 3 {
		find(t, s.url, []byte{9, 9})
	}
	if got := s.requests.Load(); got != 1 {
		t.Errorf("the server was asked %d times", got)
	}
	put(t, filepath.Join(cache, "cache_miss_s"), "0\n")
	if find(t, s.url, []byte{9, 9}); s.requests.Load() != 2 {
		t.Error("the miss was not forgotten")
	}
}
