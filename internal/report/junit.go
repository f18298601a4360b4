package report

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"nativehook/internal/text/printable"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out,omitempty"`

	namesakes map[string]int
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func newJUnitSuite(title string) *junitSuite {
	return &junitSuite{Name: printable.Line(title), namesakes: map[string]int{}}
}

// add takes a name that is the same in every run, since CI systems follow a test by it. So it has no pid and no amount.
func (s *junitSuite) add(name string) *junitCase {
	if s.namesakes[name]++; s.namesakes[name] > 1 {
		name = fmt.Sprintf("%s #%d", name, s.namesakes[name])
	}
	s.Tests++
	s.Cases = append(s.Cases, junitCase{Class: "nativehook.check", Name: printable.Line(name)})
	return &s.Cases[len(s.Cases)-1]
}

// addFault adds a failure, or a skipped test if the fault is allowed.
func (s *junitSuite) addFault(name string, allowed bool, message, details string) {
	fault := &junitMessage{printable.Line(message), details}
	if allowed {
		s.Skipped++
		s.add(name).Skipped = fault
	} else {
		s.Failures++
		s.add(name).Failure = fault
	}
}

func (w verdictWriter) writeJUnit(out *bufio.Writer, v *verdict) error {
	suite := newJUnitSuite(w.options.Title)
	for i := range v.Budgets {
		b := &v.Budgets[i]
		if b.Passed {
			suite.add(b.subject(label))
		} else {
			suite.addFault(b.subject(label), false, w.describeResult(b), w.captureText(func(t textWriter) { t.blameFor(b) }))
		}
	}
	for _, missed := range v.Unrecorded {
		suite.addFault("recorded "+cmp.Or(missed.Command, "all processes"), missed.Allowed, describeUnrecorded(missed.Unrecorded)+": "+missed.Reason, "")
	}
	for _, gap := range v.Gaps {
		suite.addFault("complete", gap.Allowed, describeGap(gap), "")
	}
	suite.Output = w.captureText(func(t textWriter) {
		t.unusedSuppressions()
		t.notes()
	})
	return suite.write(out)
}

func (s *junitSuite) write(out io.Writer) error {
	document, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   *junitSuite
	}{Suite: s}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, document)
	return err
}

// captureText returns what write gives, without colour.
func (w verdictWriter) captureText(write func(textWriter)) string {
	var text strings.Builder
	t := textWriter{Report: w.Report, out: bufio.NewWriter(&text), width: defaultWidth, numbered: new(int)}
	write(t)
	_ = t.out.Flush() // a Builder cannot fail
	return strings.TrimSpace(text.String())
}
