package report

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/testing/browser"
)

// A recorder serves a live page of build(), and does what a test tells it to.
type recorder struct {
	url string
	sync.Mutex
	marks   []string
	title   string // of the second worker
	refusal string
	polls   int
	hold    chan struct{} // the next poll is answered, with the data of its time, when this is closed
}

func startRecorder(t *testing.T) *recorder {
	r, mux := new(recorder), http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		r.with(func() { _ = page.Write(w, r.data(t)) })
	})
	mux.HandleFunc("/page.json", func(w http.ResponseWriter, request *http.Request) {
		var data *page.Data
		var hold chan struct{}
		r.with(func() { data, hold, r.hold, r.polls = r.data(t), r.hold, nil, r.polls+1 })
		if hold != nil {
			select {
			case <-hold:
			case <-request.Context().Done():
			}
		}
		_ = json.NewEncoder(w).Encode(data)
	})
	mux.HandleFunc("/mark", func(w http.ResponseWriter, _ *http.Request) {
		r.with(func() {
			if r.refusal != "" {
				http.Error(w, r.refusal, http.StatusBadRequest)
				return
			}
			name := fmt.Sprint("m", len(r.marks)+1)
			r.marks = append(r.marks, name, name+"-by-a-script")
			fmt.Fprintln(w, name)
		})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.url = server.URL
	return r
}

func (r *recorder) with(change func()) {
	r.Lock()
	defer r.Unlock()
	change()
}

func (r *recorder) data(t *testing.T) *page.Data {
	p := build()
	p.Running, p.Processes[2].Title = true, r.title
	for i, name := range r.marks {
		p.Processes[0].Marks = append(p.Processes[0].Marks, profile.Mark{Name: name, Number: uint32(i + 1), Time: time.Second + time.Duration(i)})
	}
	report, err := New(p, Options{Format: HTML, Title: fmt.Sprint("poll ", r.polls+1)})
	if err != nil {
		t.Error(err)
	}
	data := report.PageData()
	data.Live = true
	return data
}

// awaitPolls returns when so many more have come.
func (r *recorder) awaitPolls(t *testing.T, count int) {
	var now int
	r.with(func() { now = r.polls })
	for want, deadline := now+count, time.Now().Add(20*time.Second); now < want; time.Sleep(10 * time.Millisecond) {
		if r.with(func() { now = r.polls }); time.Now().After(deadline) {
			t.Fatal("the page does not poll")
		}
	}
}

// holdAPoll returns while a poll waits for its answer.
func (r *recorder) holdAPoll(t *testing.T) (release func()) {
	hold := make(chan struct{})
	r.with(func() { r.hold = hold })
	r.awaitPolls(t, 1)
	return func() { close(hold) }
}

var livePageTests = map[string]func(*testing.T, *browser.Tab, *recorder){
	"a mark during a poll, by a double click": func(t *testing.T, tab *browser.Tab, r *recorder) {
		r.with(func() { r.marks = []string{"m1"} })
		release := r.holdAPoll(t)
		tab.DoubleClick("#mark", "")
		tab.Expect("#answer-meaning", "between m1 and m2,")
		release()
		r.awaitPolls(t, 1)
		tab.Expect("#answer-meaning", "between m1 and m2,")
		if r.Lock(); len(r.marks) != 3 {
			t.Errorf("the marks are %v", r.marks)
		}
		r.Unlock()
	},

	"a refusal stays, and so does selected text": func(t *testing.T, tab *browser.Tab, r *recorder) {
		r.with(func() { r.refusal = "too many marks" })
		tab.Click("#mark", "")
		tab.Expect("#mark-error", "too many marks")
		tab.Drag(tab.Find("#answer .amount b", "", 0), tab.Find("#answer .amount b", "", 1))
		r.awaitPolls(t, 2)
		tab.Expect("#mark-error", "too many marks")
		if got := tab.Eval("getSelection()"); !strings.Contains(got, "500 B") {
			t.Errorf("the selection is %q", got)
		}
		tab.Expect("#live-status", "paused while text is selected")
	},

	"a stall": func(t *testing.T, tab *browser.Tab, r *recorder) {
		release := r.holdAPoll(t)
		tab.Expect("#live-status", "waiting for the recorder")
		tab.Eval("(performance.now = ((now) => () => now() + 40000)(performance.now.bind(performance)), 0)")
		release()
		tab.Expect("#live-status", "● live")
		r.awaitPolls(t, 1)
	},

	"the chosen worker changes its title": func(_ *testing.T, tab *browser.Tab, r *recorder) {
		tab.Click("#tabs button", "Processes")
		tab.Click("#table td button", "cc (pid 3)")
		r.with(func() { r.title = "busy" })
		tab.Expect("#table .pressed", "cc: busy (pid 3)")
		tab.Expect("#measures button", "Live 300 B")
	},
}

func TestLivePage(t *testing.T) {
	t.Parallel()
	tab := browser.Start(t)
	for name, test := range livePageTests {
		t.Run(name, func(t *testing.T) {
			r := startRecorder(t)
			tab.For(t).Open(r.url)
			test(t, tab, r)
			tab.Eval("location.replace('about:blank')")
		})
	}
}
