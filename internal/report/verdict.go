package report

import (
	"bufio"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

var verdictWriters = map[string]func(*Report, *bufio.Writer, *verdict) error{
	"text": (*Report).writeVerdictText, "json": (*Report).writeVerdictJSON, "junit": (*Report).writeVerdictJUnit,
}

const (
	blamedStacks  = 5
	blamedBudgets = 8 // with --per-process there may be thousands
)

// subject says what a result is about, as in "heap leaked in app (pid 7)".
func (b *budgetResult) subject() string {
	if b.Process == "" {
		return b.Memory + " " + b.Measure
	}
	return b.Memory + " " + b.Measure + " in " + b.Process
}

func (r *Report) describeResult(b *budgetResult) string {
	relation := "over"
	if b.Passed {
		relation = "within"
	}
	amount := r.bytes(b.Bytes)
	if b.owner != nil {
		amount = r.exact(b.Bytes)
	}
	return fmt.Sprintf("%s: %s (%s) is %s the budget of %s", b.subject(), amount, words.Count(b.Bytes, "byte"), relation, size(b.Budget))
}

func describeGap(gap gapResult) string {
	if gap.Allowed {
		return gap.Reason + ", which --allow-incomplete allows"
	}
	return gap.Reason + ", so it proves nothing; --allow-incomplete passes it"
}

func (t textWriter) outcome(passed bool, text string) {
	if passed {
		t.linef(green, "ok   %s", text)
	} else {
		t.linef(red, "FAIL %s", text)
	}
}

// blame lists the stacks that put a budget over.
func (t textWriter) blame(b *budgetResult) {
	if b.owner != nil {
		if b.owner.ResidentAtPeak != nil {
			t.census(b.owner, b.owner.ResidentAtPeak)
		}
		return
	}
	rising := t.keep(b.sites, func(site *profile.Site) bool { return b.by.value(&site.Counters) > 0 })
	t.section(section{by: b.by, memory: b.Memory, sites: rising, stacks: blamedStacks, depth: rankedDepth, namesProcesses: true})
}

func (r *Report) writeVerdictText(out *bufio.Writer, v *verdict) error {
	t := r.newTextWriter(out)
	t.linef(bold, "%s: %s", r.options.Title, r.subject())
	var exceeded []*budgetResult
	for i := range v.Budgets {
		b := &v.Budgets[i]
		isHighest := i == 0 || v.Budgets[i-1].Measure != b.Measure
		switch {
		case !b.Passed:
			t.outcome(false, r.describeResult(b))
			exceeded = append(exceeded, b)
		case b.Process == "":
			t.outcome(true, r.describeResult(b))
		case isHighest:
			t.outcome(true, r.describeResult(b)+", and no process has more")
		}
	}
	for _, missed := range v.Unrecorded {
		text := fmt.Sprintf("not recorded: %s: %s", describeUnrecorded(missed.Unrecorded), missed.Reason)
		if missed.Allowed {
			text += " (allowed)"
		}
		t.outcome(missed.Allowed, text)
	}
	for _, gap := range v.Gaps {
		t.outcome(gap.Allowed, describeGap(gap))
	}
	for _, b := range exceeded[:min(len(exceeded), blamedBudgets)] {
		t.blame(b)
	}
	t.notes()
	return nil
}

func (r *Report) writeVerdictJSON(out *bufio.Writer, v *verdict) error {
	v.Notes = append([]string{}, r.Notes...)
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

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

func (r *Report) writeVerdictJUnit(out *bufio.Writer, v *verdict) error {
	suite := junitSuite{Name: printable.Line(r.options.Title)}
	for i := range v.Budgets {
		b := &v.Budgets[i]
		if b.Passed {
			suite.add(b.subject())
		} else {
			suite.addFault(b.subject(), false, r.describeResult(b), r.captureText(func(t textWriter) { t.blame(b) }))
		}
	}
	for _, missed := range v.Unrecorded {
		suite.addFault("recorded "+describeUnrecorded(missed.Unrecorded), missed.Allowed, missed.Reason, "")
	}
	for _, gap := range v.Gaps {
		suite.addFault("complete: "+gap.Reason, gap.Allowed, describeGap(gap), "")
	}
	suite.Output = r.captureText(textWriter.notes)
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
func (r *Report) captureText(write func(textWriter)) string {
	var text strings.Builder
	t := textWriter{Report: r, out: bufio.NewWriter(&text), width: defaultWidth}
	write(t)
	_ = t.out.Flush() // a Builder cannot fail
	return strings.TrimSpace(text.String())
}
