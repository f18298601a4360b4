package browser

import (
	"fmt"
	"strings"
)

// A Point is a place in the window.
type Point struct{ X, Y float64 }

// Find scrolls to the first element that matches a selector and contains a text. It returns the
// point that lies a part of the way across it, halfway down.
func (b *Tab) Find(selector, text string, across float64) (p Point) {
	b.t.Helper()
	place := b.Eval(fmt.Sprintf(`(() => {
		const found = [...document.querySelectorAll(%s)].find((e) => e.textContent.includes(%s));
		found?.scrollIntoView({block: 'nearest'});
		const box = found?.getBoundingClientRect();
		return box?.width ? (box.left + box.width * %f) + ' ' + (box.top + box.height / 2) : 'none';
	})()`, quote(selector), quote(text), across))
	if _, err := fmt.Sscan(place, &p.X, &p.Y); err != nil {
		b.t.Fatalf("no visible %s with %q among %q", selector, text, b.Text(selector))
	}
	return p
}

// Drag presses the mouse's button at one point and releases it at another.
func (b *Tab) Drag(from, to Point) {
	b.t.Helper()
	b.drag(from, to, 1)
}

// DoubleClick is Click twice in quick succession.
func (b *Tab) DoubleClick(selector, text string) {
	b.t.Helper()
	p := b.Find(selector, text, 0.5)
	b.drag(p, p, 1)
	b.drag(p, p, 2)
}

func (b *Tab) drag(from, to Point, click int) {
	b.t.Helper()
	send := func(kind string, p Point, buttons int) {
		b.Call("Input.dispatchMouseEvent", Params{"type": kind, "x": p.X, "y": p.Y, "button": "left", "buttons": buttons, "clickCount": click}, nil)
	}
	send("mousePressed", from, 1)
	send("mouseMoved", to, 1)
	send("mouseReleased", to, 0)
}

// Click clicks the middle of what Find finds.
func (b *Tab) Click(selector, text string) {
	b.t.Helper()
	p := b.Find(selector, text, 0.5)
	b.Drag(p, p)
}

var keyCodes = map[string]int{
	"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40,
}

// Press presses keys such as "a", "Enter" and "Shift+ArrowRight".
func (b *Tab) Press(keys ...string) {
	b.t.Helper()
	const shift = 8
	for _, key := range keys {
		key, shifted := strings.CutPrefix(key, "Shift+")
		event := Params{"type": "keyDown", "key": key, "windowsVirtualKeyCode": keyCodes[key]}
		if shifted {
			event["modifiers"] = shift
		}
		if key == "Enter" {
			event["text"] = "\r"
		} else if keyCodes[key] == 0 {
			event["text"] = key
		}
		b.Call("Input.dispatchKeyEvent", event, nil)
		event["type"] = "keyUp"
		b.Call("Input.dispatchKeyEvent", event, nil)
	}
}

// Type presses a key for each character.
func (b *Tab) Type(text string) {
	b.t.Helper()
	b.Press(strings.Split(text, "")...)
}

// TabTo presses Tab until the focus is on an element that matches a selector.
func (b *Tab) TabTo(selector string) {
	b.t.Helper()
	const mostPresses = 100
	for range mostPresses {
		if b.Eval("document.activeElement.matches("+quote(selector)+")") == "true" {
			return
		}
		b.Press("Tab")
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

// Back presses the browser's Back button.
func (b *Tab) Back() {
	b.t.Helper()
	b.Eval("new Promise((done) => { addEventListener('popstate', () => setTimeout(done), {once: true}); history.back(); })")
}
