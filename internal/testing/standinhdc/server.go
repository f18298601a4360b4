// Package standinhdc stands in for hdc, with the faults that its source shows: it always exits 0,
// ends lines with CRLF, joins its arguments and splits them again, loses what is not ASCII as it
// can on Windows, and calls a short transfer finished. A lost link gives the device's shell SIGTERM.
package standinhdc

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Key is that of the one device that answers.
const Key = "7001005458323933"

// A Shell runs a command on the device until it ends, or until ctx does, which drops the link.
type Shell func(ctx context.Context, command string, output io.Writer)

// A Server is hdc's, with one device.
type Server struct {
	// Variable, in hdc's environment, leads it here.
	Variable string

	shell  Shell
	folder string // that the device sees under the same path

	mutex    sync.Mutex
	targets  string
	cable    context.Context
	unplug   context.CancelFunc
	short    map[string]int // how many transfers in each direction are still to be cut
	forwards map[string]net.Listener
	sent     int64
}

// Start serves until the test ends. Files pass through folder.
func Start(t testing.TB, shell Shell, folder string) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Variable: "STAND_IN_HDC=" + listener.Addr().String(), shell: shell, folder: folder, short: map[string]int{}, forwards: map[string]net.Listener{}}
	s.Plug(Key + "\n")
	t.Cleanup(func() {
		_ = listener.Close()
		s.Unplug()
	})
	go acceptAll(listener, s.serve)
	return s
}

func acceptAll(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			serve(conn)
		}()
	}
}

// Plug connects the device, and sets the answer to `hdc list targets`.
func (s *Server) Plug(targets string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.targets = targets
	s.cable, s.unplug = context.WithCancel(context.Background())
}

// Unplug pulls the cable.
func (s *Server) Unplug() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.targets = "[Empty]\n"
	s.unplug()
	for _, listener := range s.forwards {
		_ = listener.Close()
	}
	clear(s.forwards)
}

// CutShort has the next transfers of a direction, "send" or "recv", lose their second halves.
func (s *Server) CutShort(direction string, transfers int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.short[direction] = transfers
}

// Usage returns the bytes sent to the device so far, and how many ports are being forwarded.
func (s *Server) Usage() (sent int64, forwards int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.sent, len(s.forwards)
}

type withCRLF struct{ io.Writer }

func (w withCRLF) Write(text []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")))
	return len(text), err
}

func (s *Server) serve(conn net.Conn) {
	request, _ := bufio.NewReader(conn).ReadString(1)
	args := strings.Split(strings.TrimSuffix(request, "\x01"), "\x00")
	dir, args, key := args[0], args[1:], ""
	if drive, path, isOnWine := strings.Cut(dir, `:\`); isOnWine {
		dir = filepath.Join(os.Getenv("WINEPREFIX"), "dosdevices", strings.ToLower(drive)+":", strings.ReplaceAll(path, `\`, "/"))
	}
	if len(args) > 2 && args[0] == "-t" {
		key, args = args[1], args[2:]
	}
	s.mutex.Lock()
	targets, cable := s.targets, s.cable
	s.mutex.Unlock()
	ctx, hangUp := context.WithCancel(cable)
	defer hangUp()
	go func() {
		_, _ = io.Copy(io.Discard, conn) // until hdc has ended
		hangUp()
	}()

	output := withCRLF{conn}
	verb, rest, _ := strings.Cut(join(args), " ")
	switch words := split(rest); {
	case verb == "list":
		fmt.Fprint(output, targets)
	case key == "" && strings.Count(targets, "\n") > 1:
		fmt.Fprintln(output, "[Fail]ExecuteCommand need connect-key? please confirm a device by help info")
	case cable.Err() != nil || key != "" && key != Key:
		fmt.Fprintln(output, "[Fail][E001005] Device not found or connected")
	case verb == "shell":
		if strings.HasPrefix(rest, `"`) && strings.HasSuffix(rest, `"`) {
			rest = rest[1 : len(rest)-1]
		}
		s.shell(ctx, rest, output)
	case verb == "file" && len(words) >= 3:
		fmt.Fprintln(output, s.transfer(ctx, words[0], dir, words[len(words)-2], words[len(words)-1]))
	case verb == "fport" && len(words) >= 2:
		fmt.Fprintln(output, s.forward(words))
	default:
		fmt.Fprintln(output, "Unknown operation command...")
	}
}

var (
	notASCII = regexp.MustCompile(`[^\x00-\x7f]`)
	word     = regexp.MustCompile(`(?:"[^"]*"?|[^\s"])+`)
)

// join quotes an argument that has a space, and escapes nothing.
func join(args []string) string {
	args = slices.Clone(args)
	for i, arg := range args {
		if strings.Contains(arg, " ") {
			args[i] = `"` + arg + `"`
		}
	}
	return notASCII.ReplaceAllString(strings.Join(args, " "), "?")
}

func split(line string) (words []string) {
	for _, quoted := range word.FindAllString(line, -1) {
		words = append(words, strings.ReplaceAll(quoted, `"`, ""))
	}
	return words
}

func (s *Server) transfer(ctx context.Context, direction, dir, from, to string) string {
	passing := filepath.Join(s.folder, rand.Text())
	defer os.Remove(passing)
	local := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	var complaint strings.Builder
	var size int
	var err error
	if direction == "send" {
		if size, err = s.carry(direction, local(from), passing); err == nil {
			s.shell(ctx, fmt.Sprintf("cat '%s' >'%s' && chmod 644 '%[2]s'", passing, to), &complaint)
		}
	} else {
		s.shell(ctx, fmt.Sprintf("cp '%s' '%s'", from, passing), &complaint)
		size, err = s.carry(direction, passing, local(to))
	}
	if err != nil || complaint.Len() > 0 {
		return "[Fail]Error opening file: no such file or directory, path:" + from
	}
	return fmt.Sprintf("FileTransfer finish, Size:%d, File count = 1, time:9ms rate:1.00kB/s", size)
}

func (s *Server) carry(direction, from, to string) (int, error) {
	contents, err := os.ReadFile(from)
	if err != nil {
		return 0, err
	}
	s.mutex.Lock()
	if s.short[direction] > 0 {
		s.short[direction]--
		contents = contents[:len(contents)/2]
	}
	if direction == "send" {
		s.sent += int64(len(contents))
	}
	s.mutex.Unlock()
	return len(contents), os.WriteFile(to, contents, 0o644)
}

// forward reaches only the abstract sockets of a device that is this machine.
func (s *Server) forward(words []string) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	rule := strings.Join(words[len(words)-2:], " ")
	if words[0] == "rm" {
		if s.forwards[rule] == nil {
			return "[Fail]Remove forward ruler failed, ruler is not exist " + rule
		}
		_ = s.forwards[rule].Close()
		delete(s.forwards, rule)
		return "Remove forward ruler success, ruler:" + rule
	}
	port := strings.TrimPrefix(words[0], "tcp:")
	socket, isAbstract := strings.CutPrefix(words[1], "localabstract:")
	if port == "0" || !isAbstract {
		return "[Fail]Forward parament failed"
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return "[Fail]TCP Port listen failed at " + port
	}
	s.forwards[rule] = listener
	go acceptAll(listener, func(near net.Conn) {
		far, err := net.Dial("unix", "@"+socket)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	})
	return "Forwardport result:OK"
}
