package report

import (
	"bufio"
	"encoding/json"
	"fmt"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// A verdictWriter gives a verdict in the chosen format.
type verdictWriter struct{ *Report }

func (w verdictWriter) write(out *bufio.Writer, v *verdict) error {
	switch w.options.Gate.Format {
	case JSON:
		return w.writeJSON(out, v)
	case JUnit:
		return w.writeJUnit(out, v)
	}
	return w.writeText(out, v)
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

func (w verdictWriter) describeResult(b *budgetResult) string {
	relation := "over"
	if b.Passed {
		relation = "within"
	}
	amount := w.figures.bytes(b.Bytes)
	if b.owner != nil {
		amount = w.figures.exact(b.Bytes)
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
func (t textWriter) blameFor(b *budgetResult) {
	if b.owner != nil {
		if b.owner.ResidentAtPeak != nil {
			t.census(b.owner, b.owner.ResidentAtPeak)
		}
		return
	}
	rising := t.keep(b.sites, func(site *profile.Site) bool { return b.by.value(&site.Counters) > 0 })
	sectionPrinter{t}.section(section{by: b.by, memory: b.Memory, sites: rising, stacks: blamedStacks, depth: rankedDepth, namesProcesses: true})
}

func (w verdictWriter) writeText(out *bufio.Writer, v *verdict) error {
	t := w.newTextWriter(out)
	t.linef(bold, "%s: %s", w.options.Title, w.subject())
	var exceeded []*budgetResult
	for i := range v.Budgets {
		b := &v.Budgets[i]
		isHighest := i == 0 || v.Budgets[i-1].Measure != b.Measure
		switch {
		case !b.Passed:
			t.outcome(false, w.describeResult(b))
			exceeded = append(exceeded, b)
		case b.Process == "":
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
	t.notes()
	return nil
}

func (w verdictWriter) writeJSON(out *bufio.Writer, v *verdict) error {
	v.Notes = append([]string{}, w.Notes...)
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
