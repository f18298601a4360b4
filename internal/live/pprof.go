package live

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/report"
)

// pprof answers as Go's own routes do: with running totals and no duration, which is how scrapers
// know them for that, or with ?seconds=N with the difference over that time.
func (s *Server) pprof(defaultType string) route {
	return func(ctx context.Context, parameters url.Values, answer io.Writer) (report.Format, error) {
		seconds, err := strconv.Atoi(cmp.Or(parameters.Get("seconds"), "0"))
		if err != nil || seconds < 0 || seconds > maxSeconds {
			return "", fmt.Errorf("%w: seconds is a whole number up to %d", ErrRefused, maxSeconds)
		}
		parameters.Del("seconds")
		parameters.Del("gc")                              // Go collects its garbage first, and here there is none
		debug, _ := strconv.Atoi(parameters.Get("debug")) // Go too takes what is no number for 0
		parameters.Del("debug")
		if debug != 0 {
			return s.pprofAsText(ctx, parameters, seconds, answer)
		}
		parameters.Set("format", "pprof")
		result, err := s.heapProfile(ctx, parameters)
		if err == nil && seconds > 0 {
			result, err = s.changeSince(ctx, parameters, result, time.Duration(seconds)*time.Second)
		}
		if err != nil {
			return "", err
		}
		if !parameters.Has("by") {
			result.DefaultSampleType = defaultType
		}
		return report.Pprof, report.WritePprof(answer, result)
	}
}

// pprofAsText answers ?debug=1, with which Go's routes give text for a person to read.
func (s *Server) pprofAsText(ctx context.Context, parameters url.Values, seconds int, answer io.Writer) (report.Format, error) {
	if seconds > 0 {
		return "", fmt.Errorf("%w: seconds and debug exclude each other", ErrRefused)
	}
	parameters.Set("format", "text")
	return s.report(ctx, parameters, answer)
}

func (s *Server) heapProfile(ctx context.Context, parameters url.Values) (result *pprof.Profile, err error) {
	err = s.withReport(ctx, parameters, View{InUse: true}, func(r *report.Report, _ []string) error {
		result, err = r.Pprof()
		return err
	})
	if err != nil {
		return nil, err
	}
	result.TimeNanos = time.Now().UnixNano()
	result.DurationNanos = 0
	// For a module that lacks names, pprof would ask /debug/pprof/symbol. It sends no token there, and the refusal is fatal to it.
	for _, mapping := range result.Mapping {
		mapping.HasFunctions = true
	}
	return result, nil
}

func (s *Server) changeSince(ctx context.Context, parameters url.Values, before *pprof.Profile, wait time.Duration) (*pprof.Profile, error) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	after, err := s.heapProfile(ctx, parameters)
	if err != nil {
		return nil, err
	}
	before.Scale(-1)
	change, err := pprof.Merge([]*pprof.Profile{before, after})
	if err != nil {
		return nil, err
	}
	change.TimeNanos = after.TimeNanos
	change.DurationNanos = after.TimeNanos - before.TimeNanos
	return change, nil
}
