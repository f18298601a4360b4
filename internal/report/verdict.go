package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"nativehook/internal/profile"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

// A verdictWriter gives a verdict in the chosen format.
type verdictWriter struct{ *Report }

func (w verdictWriter) write(out *bufio.Writer, v *verdict) error {
	switch w.options.Gate.Format {
	case JSON:
		v.Notes = append(v.Notes, w.Notes...)
		return v.writeJSON(out)
	case JUnit:
		return w.writeJUnit(out, v)
	}
	return w.writeText(out, v)
}

const (
	blamedStacks  = 5
	blamedBudgets = 8 // with --per-process there may be thousands
)

// measure returns the budget's name, as in --max-NAME.
func (b *budgetResult) measure() string {
	if b.by.name == byCount.name {
		return "allocations"
	}
	return b.by.name
}

// subject says what a result is about, as in "heap leaked in app (pid 7)".
func (b *budgetResult) subject(name func(*profile.Process) string) string {
	if b.Process == nil {
		return b.Memory + " " + b.measure()
	}
	return b.Memory + " " + b.measure() + " in " + name(b.Process)
}

// MarshalJSON names the amount and the limit by their unit.
func (b budgetResult) MarshalJSON() ([]byte, error) {
	unit := "bytes"
	if b.by.unit != "" {
		unit = b.measure()
	}
	o := object(nil).value("passed", b.Passed).word("measure", b.measure()).word("memory", b.Memory).number(unit, b.Amount).number("budget_"+unit, b.Limit)
	if b.Process != nil {
		o = o.number("pid", int64(b.Process.PID)).value("process", describe(b.Process))
	}
	return o.MarshalJSON()
}

// WriteFailedCheck gives the verdict of a check that could not be made, so that what reads it finds a valid file.
// Text has none, since its reader sees the error.
func WriteFailedCheck(w io.Writer, format Format, title string, cause error) error {
	switch format {
	case JSON:
		v := newVerdict()
		v.Error = cause.Error()
		return v.writeJSON(w)
	case JUnit:
		suite := newJUnitSuite(title)
		suite.Errors++
		suite.add("check").Error = &junitMessage{Message: printable.Line(cause.Error())}
		return suite.write(w)
	}
	return nil
}

func (w verdictWriter) describeResult(b *budgetResult) string {
	relation := "over"
	if b.Passed {
		relation = "within"
	}
	amount, limit := w.figures.bytes(b.Amount), size(b.Limit)
	if b.owner != nil {
		amount = w.figures.exact(b.Amount)
	}
	amount += " (" + words.Count(b.Amount, "byte") + ")"
	if b.by.unit != "" {
		amount, limit = w.figures.mark(b.Amount)+words.Digits(b.Amount), words.Digits(b.Limit)
	}
	if w.Compared && b.by.isLeak() {
		amount += " in the stacks that rose"
	}
	return fmt.Sprintf("%s: %s is %s the budget of %s", b.subject(describe), amount, relation, limit)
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
func (t textWriter) blameFor(b *budgetResult) {
	if b.owner != nil {
		if b.owner.ResidentAtPeak != nil {
			t.census(b.owner, b.owner.ResidentAtPeak)
		}
		return
	}
	by := t.inView(b.by)
	t.section(section{by: by, memory: b.Memory, sites: t.rising(b.sites, by), stacks: blamedStacks, depth: rankedDepth, namesProcesses: true})
}

func (w verdictWriter) writeText(out *bufio.Writer, v *verdict) error {
	t := w.newTextWriter(out)
	t.linef(bold, "%s: %s", w.options.Title, w.subject())
	var exceeded []*budgetResult
	for i := range v.Budgets {
		b := &v.Budgets[i]
		isHighest := i == 0 || v.Budgets[i-1].by.name != b.by.name
		switch {
		case !b.Passed:
			t.outcome(false, w.describeResult(b))
			exceeded = append(exceeded, b)
		case b.Process == nil:
			t.outcome(true, w.describeResult(b))
		case isHighest:
			t.outcome(true, w.describeResult(b)+", and no process has more")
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
		t.blameFor(b)
	}
	t.unusedSuppressions()
	t.notes()
	return nil
}

func (t textWriter) unusedSuppressions() {
	if len(t.UnusedSuppressions) > 0 {
		t.blank()
		t.linef(yellow, "Suppressions that matched nothing:")
	}
	for _, suppression := range t.UnusedSuppressions {
		t.row(span{plain, "  leak:" + string(suppression)})
	}
}

func (v *verdict) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
