package report

import (
	"bufio"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// A Format is a form in which a report or a verdict is written.
type Format string

// The formats.
const (
	Text   Format = "text"
	JSON   Format = "json"
	Folded Format = "folded"
	Pprof  Format = "pprof"
	HTML   Format = "html"
	JUnit  Format = "junit"
)

// The formats that each kind of output has.
var (
	Formats        = []Format{Text, JSON, Folded, Pprof, HTML}
	VerdictFormats = []Format{Text, JSON, JUnit}
)

// A writer gives a report in one format.
type writer interface{ writeTo(out *bufio.Writer) error }

var formats = map[Format]struct {
	extensions  []string
	contentType string
	filtered    string // which of its figures a filter applies to
	newWriter   func(*Report) writer
}{
	Text: {
		[]string{".txt", ".text", ".log", ".out"}, "text/plain; charset=utf-8",
		"the figures above the first list cover all stacks, and the lists and budgets only those",
		func(r *Report) writer { return textReport{r} },
	},
	JSON: {
		[]string{".json"}, "application/json", "totals cover all, and selected_totals only those",
		func(r *Report) writer { return jsonWriter{r} },
	},
	Folded: {
		[]string{".folded", ".collapsed"}, "text/plain; charset=utf-8", "the output has only those",
		func(r *Report) writer { return foldedWriter{r} },
	},
	Pprof: {
		[]string{".pprof", ".prof", ".gz"}, "application/octet-stream", "the output has only those",
		func(r *Report) writer { return newPprofBuilder(r) },
	},
	HTML: {
		[]string{".html", ".htm"}, "text/html; charset=utf-8",
		"the figures on this page cover only those, except for threads, sizes and the resident size",
		func(r *Report) writer { return newPageBuilder(r) },
	},
}

// FormatOfFile returns the format that a file's extension names. A name with no extension is for text.
func FormatOfFile(path string) (format Format, known bool) {
	name := strings.TrimLeft(filepath.Base(path), ".")
	extension := strings.ToLower(filepath.Ext(name))
	for _, format := range Formats {
		if slices.Contains(formats[format].extensions, extension) {
			return format, true
		}
	}
	return Text, extension == ""
}

// ContentType returns the format's media type.
func (f Format) ContentType() string { return formats[f].contentType }

// Write writes the report in the chosen format.
func (r *Report) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if err := formats[r.options.Format].newWriter(r).writeTo(out); err != nil {
		return err
	}
	return out.Flush()
}

// Format returns the format that Write gives.
func (r *Report) Format() Format { return r.options.Format }
