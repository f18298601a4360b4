package report

import (
	"bufio"
	"encoding/xml"
	"fmt"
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
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (s *junitSuite) add(name string) *junitCase {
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
	suite := junitSuite{Name: printable.Line(w.options.Title)}
	for i := range v.Budgets {
		b := &v.Budgets[i]
		if b.Passed {
			suite.add(b.subject())
		} else {
			suite.addFault(b.subject(), false, w.describeResult(b), w.captureText(func(t textWriter) { t.blameFor(b) }))
		}
	}
	for _, missed := range v.Unrecorded {
		suite.addFault("recorded "+describeUnrecorded(missed.Unrecorded), missed.Allowed, missed.Reason, "")
	}
	for _, gap := range v.Gaps {
		suite.addFault("complete: "+gap.Reason, gap.Allowed, describeGap(gap), "")
	}
	suite.Output = w.captureText(textWriter.notes)
	document, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, document)
	return err
}

// captureText returns what write gives, without colour.
func (w verdictWriter) captureText(write func(textWriter)) string {
	var text strings.Builder
	t := textWriter{Report: w.Report, out: bufio.NewWriter(&text), width: defaultWidth}
	write(t)
	_ = t.out.Flush() // a Builder cannot fail
	return strings.TrimSpace(text.String())
}
