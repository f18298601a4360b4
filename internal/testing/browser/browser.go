// Package browser drives Chromium as a person would, with real clicks and keys.
//
// It speaks the DevTools protocol over a pipe. No host name resolves, so a page can reach only 127.0.0.1.
package browser

import (
	"bufio"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"nativehook/internal/testing/testkit"
)

// A Tab is a page in a Chromium that ends with the test. An exception in the page fails the test.
type Tab struct {
	t        testing.TB
	commands *json.Encoder
	pipe     *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
}

// Params are the parameters of a DevTools command.
type Params map[string]any

// Start starts Chromium with a window of 1280 by 1000 pixels.
func Start(t testing.TB) *Tab {
	t.Helper()
	testkit.SkipIfShort(t)
	testkit.Need(t, "chromium")
	theirCommands, commands, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	answers, theirAnswers, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	home, err := os.MkdirTemp("", "chromium") // not t.TempDir, whose removal fails while Chromium's helpers are ending
	if err != nil {
		t.Fatal(err)
	}
	cmd := testkit.Command(t, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--user-data-dir="+home, "--remote-debugging-pipe")
	cmd.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirCommands.Close()
	theirAnswers.Close()
	t.Cleanup(func() {
		commands.Close() // Chromium then exits
		_ = cmd.Wait()
		answers.Close()
		_ = os.RemoveAll(home)
	})
	tab := &Tab{t: t, commands: json.NewEncoder(commands), pipe: commands, answers: bufio.NewReader(answers)}
	var opened struct{ TargetID, SessionID string }
	tab.Call("Target.createTarget", Params{"url": "about:blank"}, &opened)
	tab.Call("Target.attachToTarget", Params{"targetId": opened.TargetID, "flatten": true}, &opened)
	tab.session = opened.SessionID
	tab.Call("Runtime.enable", nil, nil)
	tab.Resize(1280, 1000)
	return tab
}

// For hands the tab to a subtest, which its failures then go to.
func (b *Tab) For(t testing.TB) *Tab {
	b.t = t
	return b
}

// Call sends a command, and decodes its result into result unless that is nil.
func (b *Tab) Call(method string, params Params, result any) {
	b.t.Helper()
	b.lastID++
	err := b.commands.Encode(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Params `json:"params,omitempty"`
	}{b.lastID, b.session, method, params})
	if err == nil {
		_, err = b.pipe.Write([]byte{0})
	}
	for err == nil {
		var answer struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		text, _ := b.answers.ReadBytes(0) // the end of the pipe leaves no valid JSON
		err = json.Unmarshal(text[:max(0, len(text)-1)], &answer)
		switch {
		case answer.Method == "Runtime.exceptionThrown":
			b.t.Errorf("the page threw %s", answer.Params)
		case answer.ID != b.lastID:
		case answer.Error != nil:
			b.t.Fatalf("%s: %s", method, answer.Error)
		case result == nil:
			return
		default:
			err = json.Unmarshal(answer.Result, result)
			if err == nil {
				return
			}
		}
	}
	b.t.Fatalf("%s: %v", method, err)
}

// Resize sets the size of the window.
func (b *Tab) Resize(width, height int) {
	b.Call("Emulation.setDeviceMetricsOverride", Params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Open loads a URL afresh, as when it is pasted into a new tab.
func (b *Tab) Open(url string) {
	b.t.Helper()
	b.Call("Page.navigate", Params{"url": "about:blank"}, nil)
	b.Call("Page.navigate", Params{"url": url}, nil)
	b.await("the page", func() (string, bool) {
		state := b.Eval("location.protocol + document.readyState")
		return state, strings.HasSuffix(state, "complete") && !strings.HasPrefix(state, "about:")
	})
}

// Eval returns the value of a JavaScript expression as a string.
func (b *Tab) Eval(expression string) string {
	b.t.Helper()
	var answer struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	b.Call("Runtime.evaluate", Params{"expression": "(async () => String(await (" + expression + ")))()", "awaitPromise": true}, &answer)
	if answer.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, answer.ExceptionDetails)
	}
	return answer.Result.Value
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

// Text returns the visible text of the elements that a selector matches, with " | " between them and single spaces within.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	return b.Eval(`[...document.querySelectorAll(` + quote(selector) + `)].filter((e) => e.checkVisibility())
		.map((e) => (e.innerText ?? e.textContent).trim().replace(/\s+/g, ' ')).join(' | ')`)
}

// Expect waits until the Text of a selector contains want.
func (b *Tab) Expect(selector, want string) {
	b.t.Helper()
	b.await(quote(want)+" in "+selector, func() (string, bool) {
		text := b.Text(selector)
		return text, strings.Contains(text, want)
	})
}

func (b *Tab) await(what string, check func() (got string, ok bool)) {
	b.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		got, ok := check()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("waited for %s, and got %q", what, got)
		}
	}
}
