package arkpgo

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/text/decode"
)

const (
	versionLabel  = "Profiler Version:"
	checksumLabel = "Panda file sumcheck list"
	listStart     = ": [ "
)

// Names are not escaped, so a method starts only where a whole id/count/mode/ follows a comma.
var methodStart = regexp.MustCompile(`, +(\d+)/ *(\d+)/((?i)HOTNESS_MODE|CALL_MODE)/`)

func parseText(data []byte) (*Profile, error) {
	var err error
	p := &Profile{}
	number := 0
	filled := 0
	for line := range strings.Lines(decode.Text(data)) {
		number++
		line = strings.TrimRight(line, " \t\r\n")
		if line == "" {
			continue
		}
		filled++
		switch filled {
		case 1:
			err = checkVersionLine(line)
		case 2:
			err = p.parseChecksums(line)
		default:
			err = p.parseRecord(line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if filled < 2 {
		return nil, fmt.Errorf("not a whole Ark profile: it ends before the line %q", checksumLabel)
	}
	return p.normalized(keepFirst), nil
}

func checkVersionLine(line string) error {
	label, version, _ := strings.Cut(line, ":")
	if !strings.EqualFold(label+":", versionLabel) {
		return fmt.Errorf("not an Ark profile: it starts with neither PANDA nor %q", versionLabel)
	}
	version = strings.TrimSpace(version)
	if version != Writable.String() {
		return fmt.Errorf("the text of version %.20s cannot be read, only that of %v", version, Writable)
	}
	return nil
}

// splitList splits "NAME: [ ITEMS ]".
func splitList(line string) (name, items string, err error) {
	name, items, opened := strings.Cut(line, listStart)
	items, closed := strings.CutSuffix(items, "]")
	if !opened || !closed || strings.Contains(line, "\x00") {
		return "", "", fmt.Errorf("%.60q is not NAME: [ ITEMS ]", line)
	}
	return name, strings.TrimSuffix(items, " "), nil
}

func parseNumber(what, text string) (uint32, error) {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("the %s %.30q is not a number from 0 to 4294967295", what, text)
	}
	return uint32(number), nil
}

func (p *Profile) parseChecksums(line string) error {
	label, items, err := splitList(line)
	if err != nil || !strings.EqualFold(label, checksumLabel) {
		return fmt.Errorf("%.60q is not %s: [ CHECKSUMS ]", line, checksumLabel)
	}
	if strings.TrimSpace(items) == "" {
		return nil
	}
	for text := range strings.SplitSeq(items, ",") {
		checksum, err := parseNumber("checksum", text)
		if err != nil {
			return err
		}
		p.Checksums = append(p.Checksums, checksum)
	}
	return nil
}

func (p *Profile) parseRecord(line string) error {
	name, items, err := splitList(line)
	if err != nil || strings.TrimSpace(items) == "" {
		return err
	}
	items = ", " + items
	starts := methodStart.FindAllStringSubmatchIndex(items, -1)
	if len(starts) == 0 || starts[0][0] != 0 {
		return fmt.Errorf("%.60q is not ID/COUNT/MODE/NAME, with the mode HOTNESS_MODE or CALL_MODE", items[2:])
	}
	record := Record{Name: name}
	for i, at := range starts {
		end := len(items)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		id, idErr := parseNumber("method id", items[at[2]:at[3]])
		count, countErr := parseNumber("count", items[at[4]:at[5]])
		method := Method{ID: id, Count: count, Mode: Call, Name: items[at[1]:end]}
		if strings.EqualFold(items[at[6]:at[7]], Hotness.String()) {
			method.Mode = Hotness
		}
		if err := errors.Join(idErr, countErr, checkSwallowed(method.Name)); err != nil {
			return err
		}
		record.Methods = append(record.Methods, method)
	}
	p.Records = append(p.Records, record)
	return nil
}

var methodLookalike = regexp.MustCompile(`, *-?\d+/[^/,]*/[^/,]*/|,[^/,]*/[^/,]*/(?i:HOTNESS|CALL)_MODE`)

// checkSwallowed keeps a mistyped method from passing as the end of the name before it.
func checkSwallowed(name string) error {
	if at := methodLookalike.FindStringIndex(name); at != nil {
		return fmt.Errorf("%.60q is not ID/COUNT/MODE/NAME, with the mode HOTNESS_MODE or CALL_MODE", strings.TrimSpace(name[at[0]+1:]))
	}
	return nil
}

func hasControl(name string) bool {
	return slices.ContainsFunc([]byte(name), func(b byte) bool { return b < ' ' || b == 0x7f })
}

// Text returns the text form. That has no escapes, so it fails for a name that would not read back.
func (p *Profile) Text() ([]byte, error) {
	var checksums []string
	for _, checksum := range p.Checksums {
		checksums = append(checksums, strconv.FormatUint(uint64(checksum), 10))
	}
	text := fmt.Appendf(nil, "%s %v\n\n%s%s%s ]\n", versionLabel, p.Version, checksumLabel, listStart, strings.Join(checksums, ", "))
	for _, record := range p.Records {
		if hasControl(record.Name) || strings.Index(record.Name+listStart, listStart) < len(record.Name) {
			return nil, fmt.Errorf("the text form cannot hold the record name %.80q", record.Name)
		}
		var methods []string
		for _, m := range record.Methods {
			if hasControl(m.Name) || checkSwallowed(m.Name) != nil {
				return nil, fmt.Errorf("the text form cannot hold the method name %.80q", m.Name)
			}
			methods = append(methods, fmt.Sprintf("%d/%d/%v/%s", m.ID, m.Count, m.Mode, m.Name))
		}
		text = fmt.Appendf(text, "\n%s%s%s ]\n", record.Name, listStart, strings.Join(methods, ", "))
	}
	return text, nil
}
