package configs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	requestKeys = []string{"request_id", "session_config", "plugin_configs"}
	sessionKeys = []string{
		"buffers", "session_mode", "result_file", "result_max_size", "sample_duration", "keep_alive_time",
		"discard_cache_data", "split_file", "split_file_max_size_mb", "split_file_max_num",
	}
	pluginKeys = []string{
		"plugin_name", "name", "plugin_sha256", "sample_interval", "config_data", "clock", "is_protobuf_serialize",
	}

	hereDocumentStart = regexp.MustCompile(`(?m)^(?:[^#\n"]|"[^"\n]*")*<<-?[ \t]*["']?(\w+)["']?(.*)$`)
	hdcShellStart     = regexp.MustCompile(`(?m)^[^#\n"]*\bhdc\b[^\n"]*\bshell[ \t]+"`)
	commandOption     = regexp.MustCompile(`\s-([to])\s+(?:"([^"]*)"|'([^']*)'|(\S+))`)
)

// inDoubleQuotes undoes the escapes that a shell takes away inside double quotes.
var inDoubleQuotes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`")

// unquoteHDCShell returns what the device's shell gets from `hdc shell "..."`, on the same lines.
// Any other text is returned as it is.
func unquoteHDCShell(text string) string {
	at := hdcShellStart.FindStringIndex(text)
	if at == nil {
		return text
	}
	return text[:at[1]-1] + inDoubleQuotes.Replace(text[at[1]:])
}

// splitHereDocument separates a shell command from the here-document that it is fed.
// The body keeps its line numbers. Text without one is all body.
func splitHereDocument(text string) (command, body string) {
	at := hereDocumentStart.FindStringSubmatchIndex(text)
	if at == nil || !strings.Contains(text[:at[2]], "hiprofiler_cmd") {
		return "", text
	}
	command, delimiter := text[:at[1]], text[at[2]:at[3]]
	lines := strings.Split(text[at[1]:], "\n")
	// The line may end with the quote that closes `hdc shell "…`.
	if end := slices.IndexFunc(lines, func(line string) bool { return strings.Trim(line, " \t\"'") == delimiter }); end >= 0 {
		lines = lines[:end]
	}
	return command[strings.LastIndex(text[:at[2]], "hiprofiler_cmd"):],
		strings.Repeat("\n", strings.Count(command, "\n")) + strings.Join(lines, "\n")
}

func isRequestPart(e entry) bool {
	return slices.ContainsFunc(requestKeys, func(key string) bool { return fold(key) == fold(e.key) })
}

// loadRequest takes the nativehook plugin's settings, and the session's file and duration.
func (l *loader) loadRequest(entries []entry, command string) error {
	l.lenient = true
	found := false
	err := l.each(entries, requestKeys, func(e entry) error {
		switch {
		case e.key == "session_config":
			return l.loadSession(e.block)
		case e.key != "plugin_configs":
			return nil
		}
		name, settings, err := l.readPlugin(e.block)
		switch {
		case err != nil:
			return err
		case !strings.EqualFold(name, "nativehook"):
			l.warn(e.line, "the settings of plugin %q are ignored", name)
			return nil
		case found:
			return errors.New("a second nativehook plugin; a request holds one")
		}
		found = true
		return l.loadSettings(settings, hookKeys)
	})
	if err != nil {
		return err
	}
	if !found {
		return errors.New(`the request has no plugin_configs with plugin_name "nativehook"`)
	}
	for _, option := range commandOption.FindAllStringSubmatch(command, -1) {
		key, value := "output", option[2]+option[3]+option[4]
		if option[1] == "t" {
			key, value = "duration", value+"s"
		}
		if strings.ContainsAny(value, "$`") {
			l.notef("%s: hiprofiler_cmd's -%s is ignored: only a shell knows its value", l.name, option[1])
		} else if err := l.assign(key, []string{value}); err != nil {
			return fmt.Errorf("hiprofiler_cmd -%s: %w", option[1], err)
		}
	}
	return nil
}

func (l *loader) readPlugin(entries []entry) (name string, settings []entry, err error) {
	err = l.each(entries, pluginKeys, func(e entry) error {
		switch e.key {
		case "plugin_name", "name":
			name = strings.Join(e.values, ",")
		case "config_data":
			if !e.isBlock {
				return errors.New("config_data must be a { } block")
			}
			settings = append(settings, e.block...)
		}
		return nil
	})
	return name, settings, err
}

func (l *loader) loadSession(entries []entry) error {
	// What hiprofilerd uses when split_file stands alone.
	const defaultSplitMiB, defaultSplitFiles = 200, 10
	var split bool
	numbers := map[string]int64{}
	err := l.each(entries, sessionKeys, func(e entry) (err error) {
		text := strings.Join(e.values, ",")
		switch e.key {
		case "result_file":
			return l.assign("output", e.values)
		case "split_file":
			split, err = parseBool(text)
		case "sample_duration", "split_file_max_size_mb", "split_file_max_num":
			numbers[e.key], err = parseInteger(text, 0, math.MaxInt32)
		case "result_max_size":
			l.warn(e.line, "result_max_size has no effect; split_file limits the size")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.key, err)
		}
		return nil
	})
	if ms, ok := numbers["sample_duration"]; ok {
		l.Duration = time.Duration(ms) * time.Millisecond
		l.markGiven("duration")
	}
	if split {
		l.MaxFileBytes = uint64(cmp.Or(numbers["split_file_max_size_mb"], defaultSplitMiB)) << 20
		l.MaxFiles = int(cmp.Or(numbers["split_file_max_num"], defaultSplitFiles))
		l.markGiven("max_file_size")
		l.markGiven("max_files")
	}
	return err
}
