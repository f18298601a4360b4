package configs

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/text/decode"
)

const maxFileBytes = 256 << 10

//go:embed presets/*.toml
var presetFiles embed.FS

// Presets returns the names that Load accepts in place of a path.
func Presets() []string {
	files, _ := presetFiles.ReadDir("presets") // embedded, so it cannot fail
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".toml"))
	}
	return names
}

// Load reads a config file, or else the preset of that name.
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err == nil {
		return Parse(path, data)
	}
	if info, statErr := os.Stat(path); statErr != nil || info.IsDir() {
		if preset, err := presetFiles.ReadFile("presets/" + strings.ToLower(path) + ".toml"); err == nil {
			return Parse("preset "+path, preset)
		}
	}
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(path, "/.") {
		return nil, fmt.Errorf("%w, and the presets are %s", err, strings.Join(Presets(), ", "))
	}
	return nil, err
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// An entry is a key with its values or, in textproto, with a block of entries.
type entry struct {
	key     string
	line    int
	values  []string
	block   []entry
	isBlock bool
}

// lineError is a fault at a known line.
type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e lineError) Unwrap() error { return e.err }

var (
	startsAsJSON = regexp.MustCompile(`\A\s*\{`)
	startsAsTOML = regexp.MustCompile(`\A(?:\s|#.*\n)*(?:\[|[\w."'-]+\s*=)`)
)

// Parse reads TOML, JSON, textproto or a whole hiprofiler_cmd request, telling them
// apart by their first key. Errors and notes start with name.
func Parse(name string, data []byte) (*Config, error) {
	l := loader{Config: New(), name: name}
	if err := l.load(data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return l.Config, nil
}

type loader struct {
	*Config
	name    string
	lenient bool // inside a request, where the stock tool skips unknown keys
}

func (l *loader) load(data []byte) error {
	if len(data) > maxFileBytes {
		return fmt.Errorf("a config file holds at most %d KiB", maxFileBytes>>10)
	}
	text := strings.ToValidUTF8(decode.Text(data), "\ufffd") // TOML refuses other bytes, even in a comment
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	command, text := splitHereDocument(unquoteHDCShell(text))
	parse := parseTextproto
	if startsAsJSON.MatchString(text) {
		parse = parseJSON
	} else if startsAsTOML.MatchString(text) {
		parse = parseTOML
	}
	entries, err := parse(text)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		l.notef("%s sets nothing", l.name)
	}
	if slices.ContainsFunc(entries, isRequestPart) {
		return l.loadRequest(entries, command)
	}
	return l.loadSettings(entries, allKeys)
}

func (l *loader) warn(line int, format string, args ...any) {
	l.notef("%s: line %d: "+format, append([]any{l.name, line}, args...)...)
}

// each calls visit for the entries that have a known key, in its proper spelling.
func (l *loader) each(entries []entry, known []string, visit func(entry) error) error {
	for _, e := range entries {
		var err error
		e.key, err = findKey(e.key, known)
		if err == nil {
			err = visit(e)
		} else if l.lenient {
			l.warn(e.line, "%v is ignored", err)
			continue
		}
		if errors.As(err, new(lineError)) {
			return err
		} else if err != nil {
			return lineError{e.line, err}
		}
	}
	return nil
}

func (l *loader) loadSettings(entries []entry, known []string) error {
	lists := map[string][]string{}
	err := l.each(entries, known, func(e entry) error {
		switch {
		case e.isBlock:
			return fmt.Errorf("%s takes a value, not a block", e.key)
		case isList(e.key):
			lists[e.key] = append(lists[e.key], e.values...)
		case l.Has(e.key):
			l.warn(e.line, "%s is given again; the last value counts (hiprofiler_cmd refuses this)", e.key)
		}
		return l.assign(e.key, e.values)
	})
	for key, values := range lists {
		if err == nil {
			err = l.assign(key, values)
		}
	}
	return err
}
