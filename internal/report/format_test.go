package report

import "testing"

func TestFormatOfFile(t *testing.T) {
	for path, want := range map[string]Format{
		"": Text, "-": Text, "/dev/stdout": Text, "v1.2/report": Text, ".hidden": Text, "a.TXT": Text,
		"a.Html": HTML, "heap.pb.gz": Pprof, "a.json": JSON, "a.folded": Folded,
		"a.xlsx": "", "a.svg": "", "a.htrace": "",
	} {
		if got, known := FormatOfFile(path); known != (want != "") || known && got != want {
			t.Errorf("FormatOfFile(%q) = %s, %v; want %q", path, got, known, want)
		}
	}
}
