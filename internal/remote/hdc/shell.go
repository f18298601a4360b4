package hdc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// ErrLost says that a command's end was not seen.
var ErrLost = errors.New("the link to the device was lost")

// Stream runs a command in the device's shell, hands over each line as it comes, and returns its status.
// The command has to be ASCII; other text goes into a script, which Send puts there.
func (l *Link) Stream(ctx context.Context, command string, onLine func(string)) (status int, err error) {
	output, input := io.Pipe()
	go func() {
		input.CloseWithError(l.run(ctx, input, "shell", command+"; echo "+l.marker+"$?"))
	}()
	return readToStatus(output, l.marker, onLine)
}

// longestLine is where a line without an end is broken.
const longestLine = 64 << 10

// readToStatus reads output to its end.
func readToStatus(output io.Reader, marker string, onLine func(string)) (int, error) {
	status, failure := -1, ""
	for reader := bufio.NewReaderSize(output, longestLine); ; {
		bytes, _, err := reader.ReadLine()
		switch {
		case err == nil:
		case status >= 0:
			return status, nil
		case !errors.Is(err, io.EOF):
			return 0, err
		case failure != "":
			return 0, fmt.Errorf("%w: hdc said %q", ErrLost, failure)
		default:
			return 0, ErrLost
		}
		line, number, isLast := strings.Cut(strings.TrimRight(string(bytes), "\r"), marker)
		if given, err := strconv.ParseUint(number, 10, 8); err == nil {
			status = int(given)
		}
		if strings.HasPrefix(line, "[Fail]") {
			failure = line
		} else if line != "" || !isLast {
			onLine(line)
		}
	}
}

// Run is Stream for a command that has to succeed. It returns the lines.
func (l *Link) Run(ctx context.Context, command string) (lines []string, err error) {
	status, err := l.Stream(ctx, command, func(line string) { lines = append(lines, line) })
	if err == nil && status != 0 {
		err = fmt.Errorf("on the device, `%s` failed with status %d: %s", command, status, strings.Join(lines, "; "))
	}
	return lines, err
}

// Quote makes each text one word of a script.
func Quote(texts ...string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}

var plainPath = regexp.MustCompile(`^/[\w./-]+$`)

// IsPlain reports whether a path of the device can stand as it is in a command, and in hdc's arguments.
func IsPlain(path string) bool { return plainPath.MatchString(path) }
