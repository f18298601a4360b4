package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"nativehook/internal/profile"
	"nativehook/internal/report"
	"nativehook/internal/report/page"
	"nativehook/internal/text/printable"
)

// A route writes an answer, and returns its format.
type route func(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", s.handler(s.page))
	mux.Handle("GET /page.json", s.handler(s.pageData))
	mux.HandleFunc("GET /end.json", s.awaitEnd)
	mux.Handle("GET /top.json", s.handler(s.overview))
	mux.Handle("GET /report", s.handler(s.report))
	mux.Handle("GET /debug/pprof/heap", s.handler(s.pprof("inuse_space")))
	mux.Handle("GET /debug/pprof/allocs", s.handler(s.pprof("alloc_space")))
	mux.Handle("POST /mark", s.handler(s.mark))
	return mux
}

// handler makes the whole answer before it sends any, so that a slow reader holds up no other.
func (s *Server) handler(answer route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parameters := r.URL.Query()
		parameters.Del("token")
		body := new(limitedBuffer)
		leave, err := enter(r.Context(), s.held)
		var format report.Format
		if err == nil {
			defer leave()
			format, err = answer(r.Context(), parameters, body)
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(Patience)) // every connection of ours has deadlines
		if err != nil {
			w.Header().Set("X-Go-Pprof", "1") // pprof then shows the message
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", format.ContentType())
		w.Header().Set("Content-Length", strconv.Itoa(body.bytes.Len()))
		_, _ = body.bytes.WriteTo(w) // a reader that has left has no use for it
	})
}

var errBusy = errors.New("too many answers are under way; try again")

// enter waits for one of a few places.
func enter(ctx context.Context, places chan struct{}) (leave func(), err error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(Patience):
		return nil, errBusy
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, ErrRefused):
		return http.StatusBadRequest
	case errors.Is(err, ErrNoProcess):
		return http.StatusNotFound
	case errors.Is(err, errBusy), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

type limitedBuffer struct{ bytes bytes.Buffer }

func (b *limitedBuffer) Write(data []byte) (int, error) {
	if b.bytes.Len()+len(data) > maxAnswerBytes {
		return 0, fmt.Errorf("%w: the answer has more than %d MiB; choose fewer stacks with top or focus", ErrRefused, maxAnswerBytes>>20)
	}
	return b.bytes.Write(data)
}

func (s *Server) withReport(ctx context.Context, parameters url.Values, view View, use func(r *report.Report, paths []string) error) error {
	leave, err := enter(ctx, s.reporting)
	if err != nil {
		return err
	}
	defer leave()
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	view.Final = view.Final || s.ending.isReached()
	r, paths, err := s.reporter(ctx, parameters, view)
	if err != nil {
		return err
	}
	return use(r, paths)
}

func (s *Server) report(ctx context.Context, parameters url.Values, answer io.Writer) (format report.Format, err error) {
	err = s.withReport(ctx, parameters, View{}, func(r *report.Report, _ []string) error {
		format = r.Format()
		return r.Write(answer)
	})
	return format, err
}

// withPageData gives what is in use now, or after the end what the files say.
func (s *Server) withPageData(ctx context.Context, parameters url.Values, use func(*page.Data) error) error {
	view := View{InUse: true, Survivors: parameters.Has("survivors")}
	parameters.Del("survivors")
	parameters.Set("format", "html")
	give := func(r *report.Report, paths []string) error {
		data := r.PageData()
		data.Live = r.Running || !s.ending.isReached()
		if !r.Running {
			data.Ending = printable.Line(fmt.Sprintf("The recording has ended: %s. It is in %s", r.Ending(), strings.Join(paths, " ")))
		}
		return use(data)
	}
	err := s.withReport(ctx, parameters, view, give)
	if errors.Is(err, ErrNoProcess) { // a service goes on after its sessions
		return s.withReport(ctx, parameters, View{Final: true}, give)
	}
	return err
}

func (s *Server) page(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error) {
	err := s.withPageData(ctx, parameters, func(data *page.Data) error { return page.Write(answer, data) })
	if errors.Is(err, ErrNoProcess) { // the page waits for one
		return report.HTML, writeEmptyPage(answer)
	}
	return report.HTML, err
}

func writeEmptyPage(answer io.Writer) error {
	r, err := report.New(profile.New(), report.Options{Format: report.HTML, Title: "Waiting"})
	if err != nil {
		return err
	}
	data := r.PageData()
	data.Live, data.Notes = true, []string{ErrNoProcess.Error()}
	return page.Write(answer, data)
}

func (s *Server) pageData(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error) {
	return report.JSON, s.writePageData(ctx, answer, parameters)
}

func (s *Server) overview(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error) {
	return report.JSON, s.withReport(ctx, parameters, View{InUse: true}, func(r *report.Report, _ []string) error {
		return json.NewEncoder(answer).Encode(r.Overview())
	})
}

// mark answers with the name that was given, which differs from the wanted one if that was taken.
func (s *Server) mark(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error) {
	pid, err := strconv.ParseUint(cmp.Or(parameters.Get("pid"), "0"), 10, 31)
	if err != nil {
		return "", fmt.Errorf("%w: pid is not a process id", ErrRefused)
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	names, err := s.recordings.Mark(ctx, int(pid), parameters.Get("name"))
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintln(answer, strings.Join(names, "\n"))
	return report.Text, err
}
