package debuginfod

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"nativehook/internal/mapped"
	"nativehook/internal/text/decode"
)

// settings are those of debuginfod-client-config(7).
type settings struct {
	cache   string
	servers []string // those that have not failed to answer
	signed  []string // those whose files need a signature
	headers string   // the path of a file

	timeout, maxTime time.Duration // 0 is no limit
	maxSize          int64
}

func settingsFromEnvironment() settings {
	const defaultTimeout, defaultMaxSize = 90, 16 << 30
	s := settings{
		cache: cacheDir(), headers: os.Getenv("DEBUGINFOD_HEADERS_FILE"), maxSize: number(os.Getenv("DEBUGINFOD_MAXSIZE"), 0),
		timeout: seconds(os.Getenv("DEBUGINFOD_TIMEOUT"), defaultTimeout), maxTime: seconds(os.Getenv("DEBUGINFOD_MAXTIME"), 0),
	}
	if s.maxSize == 0 {
		s.maxSize = defaultMaxSize
	}
	// A word such as ima:enforcing holds for the servers after it.
	needsSignature := false
	for _, word := range strings.Fields(os.Getenv("DEBUGINFOD_URLS")) {
		if mode, isMode := strings.CutPrefix(word, "ima:"); isMode {
			needsSignature = mode != "ignore"
			continue
		}
		if !strings.Contains(word, "://") {
			word = "http://" + word
		}
		if needsSignature {
			s.signed = append(s.signed, word)
		} else if !slices.Contains(s.servers, word) {
			s.servers = append(s.servers, word)
		}
	}
	return s
}

// number takes a negative one for 0.
func number(text string, otherwise int64) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return otherwise
	}
	return max(n, 0)
}

func seconds(text string, otherwise int64) time.Duration {
	return time.Duration(min(number(text, otherwise), 1<<32)) * time.Second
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

const largestSettingsFile = 64 << 10

// missMemory returns for how long it is remembered that no server had a file.
func (s *settings) missMemory() time.Duration {
	const usual = 600
	text, _ := mapped.ReadFile(filepath.Join(s.cache, "cache_miss_s"), largestSettingsFile) // most caches have none
	return seconds(decode.Text(text), usual)
}

func (s *settings) readHeaders() (http.Header, error) {
	headers := http.Header{}
	if s.headers == "" {
		return headers, nil
	}
	text, err := mapped.ReadFile(s.headers, largestSettingsFile)
	if err != nil {
		return nil, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: %w", err)
	}
	for i, line := range strings.Split(decode.Text(text), "\n") {
		name, value, isHeader := strings.Cut(line, ":")
		if isHeader {
			headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		} else if strings.TrimSpace(line) != "" { // it is not quoted, since it may be a secret
			return nil, fmt.Errorf("DEBUGINFOD_HEADERS_FILE: line %d of %s is not NAME: VALUE", i+1, s.headers)
		}
	}
	return headers, nil
}
