package configs

// An OutputFormat is the form of a recording's file. The zero value stands for Trace.
type OutputFormat string

// The output formats.
const (
	Trace           OutputFormat = "htrace"
	CompressedTrace OutputFormat = "htrace-zlib"
	Text            OutputFormat = "text" // the stock daemon's, with semicolons
	Textproto       OutputFormat = "textproto"
)

// OutputFormats lists them all.
var OutputFormats = []OutputFormat{Trace, CompressedTrace, Text, Textproto}

// IsTrace reports whether report and SmartPerf can read the format.
func (f OutputFormat) IsTrace() bool { return f != Text && f != Textproto }

// Extension returns how the name of a file in this format ends.
func (f OutputFormat) Extension() string {
	switch f {
	case Text:
		return ".txt"
	case Textproto:
		return ".textproto"
	}
	return ".htrace"
}
