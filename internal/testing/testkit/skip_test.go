package testkit

import "testing"

// outcome stands in for a test, and notes how it was ended first.
type outcome struct {
	testing.TB
	ended string
}

func (o *outcome) end(how string) {
	if o.ended == "" {
		o.ended = how
	}
}
func (o *outcome) Fatal(...any) { o.end("failed") }
func (o *outcome) Skip(...any)  { o.end("skipped") }

func TestOnlyListedReasonsSkipUnderCI(t *testing.T) {
	for _, tc := range []struct {
		ci     string
		reason Reason
		want   string
	}{
		{"", MissingTool, "skipped"},
		{"true", MissingTool, "failed"},
		{"true", OldLibrary, "failed"},
		{"true", OtherMachine, "skipped"},
	} {
		t.Setenv("CI", tc.ci)
		test := &outcome{TB: t}
		if Skip(test, tc.reason); test.ended != tc.want {
			t.Errorf("CI=%q, %s: the test %s, want %s", tc.ci, tc.reason, test.ended, tc.want)
		}
	}
}
