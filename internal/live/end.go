package live

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"nativehook/internal/report/page"
)

// A recorder exits as soon as its files are whole, which a page that polls would miss. So each page
// keeps a request open, and the recorder answers those before it goes.

const (
	heartbeat      = 5 * time.Second // keeps a tunnel from closing an open request
	endingPatience = 10 * time.Second
)

// An ending is where pages wait for the end of the recording.
type ending struct {
	reached chan struct{}
	once    sync.Once
	waiting sync.RWMutex // each page holds it for reading
}

func (e *ending) isReached() bool {
	select {
	case <-e.reached:
		return true
	default:
		return false
	}
}

// End says that the files are whole. It returns when the open pages have their final figures.
func (s *Server) End() {
	s.ending.once.Do(func() {
		close(s.ending.reached)
		answered := make(chan struct{})
		go func() {
			s.ending.waiting.Lock()
			defer s.ending.waiting.Unlock()
			close(answered)
		}()
		select {
		case <-answered:
		case <-time.After(endingPatience):
		}
	})
}

// awaitEnd sends spaces until the end, and then the page's data.
func (s *Server) awaitEnd(w http.ResponseWriter, r *http.Request) {
	s.ending.waiting.RLock()
	defer s.ending.waiting.RUnlock()
	parameters := r.URL.Query()
	parameters.Del("token")
	w.Header().Set("Content-Type", "application/json")
	control := http.NewResponseController(w)
	send := func(text []byte) error {
		_ = control.SetWriteDeadline(time.Now().Add(Patience)) // every connection of ours has deadlines
		_, _ = w.Write(text)                                   // Flush reports it too
		return control.Flush()
	}
	for !s.ending.isReached() {
		if send([]byte(" ")) != nil {
			return
		}
		select {
		case <-s.ending.reached:
		case <-r.Context().Done():
			return
		case <-time.After(heartbeat):
		}
	}
	body := new(limitedBuffer)
	if s.writePageData(context.Background(), body, parameters) == nil { // otherwise the page gets no JSON, and its polls say why
		_ = send(body.bytes.Bytes())
	}
}

func (s *Server) writePageData(ctx context.Context, answer io.Writer, parameters url.Values) error {
	return s.withPageData(ctx, parameters, func(data *page.Data) error { return json.NewEncoder(answer).Encode(data) })
}
