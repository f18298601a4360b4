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
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"nativehook/elf"
)

// leastProgress is the bytes that a server has to send within each timeout, as in elfutils.
const leastProgress = 100 << 10

// A Progress starts to show a download. update takes the bytes so far and their total, or -1.
type Progress func(what string) (update func(done, total int64), finish func())

// A Client may be used by any goroutine.
type Client struct {
	warn     func(message string)
	progress Progress

	mutex sync.Mutex
	settings
	skipsSome bool              // a server may have a file that we did not get, and gdb shares the cache
	found     map[string]string // by build id; "" if there is no file
}

// FromEnvironment returns a Client that is set up by elfutils' variables.
func FromEnvironment(warn func(message string), progress Progress) *Client {
	return &Client{warn: warn, progress: progress, settings: settingsFromEnvironment(), found: map[string]string{}}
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
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return path
	} else if err == nil && time.Since(info.ModTime()) < c.missMemory() {
		return ""
	}
	for _, server := range c.signed {
		c.warn(fmt.Sprintf("debuginfod: %s is not used, since DEBUGINFOD_URLS asks for its files' IMA signatures, which nativehook does not check", withoutPassword(server)))
	}
	c.skipsSome, c.signed = c.skipsSome || c.signed != nil, nil
	for _, server := range slices.Clone(c.servers) {
		err := c.fetch(server, buildID, path)
		if err == nil {
			return path
		}
		if errors.Is(err, errNotFound) {
			continue
		}
		c.skipsSome = true
		c.warn(fmt.Sprintf("debuginfod: build id %x from %s: %v", buildID, withoutPassword(server), err))
		if errors.As(err, new(unreachable)) { // or each library would wait for it in turn
			c.servers = slices.DeleteFunc(c.servers, func(other string) bool { return other == server })
		}
	}
	if len(c.servers) > 0 && !c.skipsSome {
		rememberMiss(path)
	}
	return ""
}

// rememberMiss leaves an empty file, as elfutils does. If that fails, the servers are only asked again.
func rememberMiss(path string) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = file.Close()
		_ = os.Chtimes(path, time.Now(), time.Now())
	}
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
	watchdog := time.AfterFunc(orNever(c.timeout), func() {
		cancel(fmt.Errorf("it sent less than %d KiB in %v (DEBUGINFOD_TIMEOUT)", leastProgress>>10, c.timeout))
	})
	defer watchdog.Stop()
	deadline := time.AfterFunc(orNever(c.maxTime), func() { cancel(fmt.Errorf("it took more than %v (DEBUGINFOD_MAXTIME)", c.maxTime)) })
	defer deadline.Stop()
	update, finish := c.progress(fmt.Sprintf("fetching the debug file %.8x from %s", buildID, withoutPassword(server)))
	defer finish()

	response, err := c.get(ctx, fmt.Sprintf("%s/buildid/%x/debuginfo", strings.TrimSuffix(strings.TrimRight(server, "/"), "/buildid"), buildID))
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
		watchdog.Reset(orNever(c.timeout))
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

func orNever(limit time.Duration) time.Duration { return cmp.Or(limit, math.MaxInt64) }

func (c *Client) get(ctx context.Context, address string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, unreachable{err}
	}
	if request.Header, err = c.readHeaders(); err != nil {
		return nil, unreachable{err}
	}
	client := http.DefaultClient
	if request.URL.Scheme == "file" { // in a client of its own, so that no server can redirect to a file
		client = &http.Client{Transport: http.NewFileTransport(http.Dir("/"))}
	}
	response, err := client.Do(request)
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
