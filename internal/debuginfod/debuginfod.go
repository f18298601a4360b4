// Package debuginfod finds debug files by build id in the cache that gdb and elfutils use, and
// fetches them into it from the servers in DEBUGINFOD_URLS. Without that variable it never
// touches the network.
package debuginfod

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"nativehook/elf"
)

const (
	defaultTimeout = 90 * time.Second
	leastProgress  = 100 << 10 // the bytes that a server has to send within each timeout, as in elfutils
	defaultMaxSize = 16 << 30
)

// A Client may be used by any goroutine.
type Client struct {
	Warn func(message string)
	// Progress starts to show a download. update takes the bytes so far and their total, or -1.
	Progress func(what string) (update func(done, total int64), finish func())

	cache   string
	timeout time.Duration
	maxSize int64

	mutex   sync.Mutex
	servers []string          // those that have not failed to answer
	found   map[string]string // by build id; "" if there is no file
}

// FromEnvironment returns a Client that is set up by elfutils' variables.
func FromEnvironment() *Client {
	c := &Client{
		cache: cacheDir(), timeout: defaultTimeout, maxSize: defaultMaxSize,
		servers: strings.Fields(os.Getenv("DEBUGINFOD_URLS")), found: map[string]string{},
	}
	if seconds, _ := strconv.ParseInt(os.Getenv("DEBUGINFOD_TIMEOUT"), 10, 32); seconds > 0 {
		c.timeout = time.Duration(seconds) * time.Second
	}
	if size, _ := strconv.ParseInt(os.Getenv("DEBUGINFOD_MAXSIZE"), 10, 63); size > 0 {
		c.maxSize = size
	}
	return c
}

// cacheDir returns "" if the user has no home.
func cacheDir() string {
	if dir := os.Getenv("DEBUGINFOD_CACHE_PATH"); dir != "" {
		return dir
	}
	if home, err := os.UserHomeDir(); err == nil {
		older := filepath.Join(home, ".debuginfod_client_cache")
		if _, err := os.Stat(older); err == nil {
			return older
		}
	}
	caches, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(caches, "debuginfod_client")
}

// Find returns the path of the debug file with a build id, or "".
func (c *Client) Find(buildID []byte) string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	path, searched := c.found[string(buildID)]
	if !searched {
		path = c.search(buildID)
		c.found[string(buildID)] = path
	}
	return path
}

func (c *Client) search(buildID []byte) string {
	if c.cache == "" {
		return ""
	}
	path := filepath.Join(c.cache, hex.EncodeToString(buildID), "debuginfo")
	if info, err := os.Stat(path); err == nil && info.Size() > 0 { // an empty file is elfutils' note that no server had it
		return path
	}
	for _, server := range slices.Clone(c.servers) {
		err := c.fetch(server, buildID, path)
		if err == nil {
			return path
		}
		if errors.Is(err, errNotFound) {
			continue
		}
		c.Warn(fmt.Sprintf("debuginfod: build id %x from %s: %v", buildID, withoutPassword(server), err))
		if errors.As(err, new(unreachable)) { // or each library would wait for it in turn
			c.servers = slices.DeleteFunc(c.servers, func(other string) bool { return other == server })
		}
	}
	return ""
}

func withoutPassword(server string) string {
	if parsed, err := url.Parse(server); err == nil {
		return parsed.Redacted()
	}
	return server
}

var errNotFound = errors.New("the server does not have it")

// unreachable marks the fault of a server that is not worth asking again.
type unreachable struct{ error }

// fetch downloads a file, and gives it its place in the cache only if it is whole and is the one asked for.
func (c *Client) fetch(server string, buildID []byte, path string) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	watchdog := time.AfterFunc(c.timeout, func() {
		cancel(fmt.Errorf("it sent less than %d KiB in %v (DEBUGINFOD_TIMEOUT)", leastProgress>>10, c.timeout))
	})
	defer watchdog.Stop()
	update, finish := c.Progress(fmt.Sprintf("fetching the debug file %.8x from %s", buildID, withoutPassword(server)))
	defer finish()

	response, err := get(ctx, fmt.Sprintf("%s/buildid/%x/debuginfo", strings.TrimRight(server, "/"), buildID))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "debuginfo.")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	for size := int64(0); err == nil; {
		var copied int64
		copied, err = io.CopyN(file, response.Body, leastProgress)
		size += copied
		if max(size, response.ContentLength) > c.maxSize {
			return fmt.Errorf("it has more than %d bytes (DEBUGINFOD_MAXSIZE)", c.maxSize)
		}
		watchdog.Reset(c.timeout)
		update(size, response.ContentLength)
	}
	switch {
	case ctx.Err() != nil:
		return unreachable{context.Cause(ctx)}
	case !errors.Is(err, io.EOF):
		return err
	}
	if err := checkBuildID(file, buildID); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func get(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, unreachable{err}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, unreachable{cmp.Or(context.Cause(ctx), errors.Unwrap(err))}
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errNotFound
	}
	return nil, fmt.Errorf("it answered %s", response.Status)
}

func checkBuildID(file *os.File, want []byte) error {
	binary, err := elf.FromFile(file, "its answer", 0, elf.Options{})
	if err != nil {
		return err
	}
	defer binary.Close()
	if !bytes.Equal(binary.BuildID(), want) {
		return fmt.Errorf("its answer has the build id %x", binary.BuildID())
	}
	return nil
}
