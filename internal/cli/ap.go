package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/formats/arkpgo"
	"nativehook/internal/linux/mapped"
)

var _ = register(command{
	name:    "ap",
	rank:    90,
	summary: "dump, merge and match Ark PGO profiles",
	usage: `dump FILE [--format text|json] [-o FILE]
       nativehook ap merge -o FILE FILE... [--format binary|text]
       nativehook ap match FILE RECORD ID [--checksum N]

Input is binary or text, so merge also converts: it writes text to a file whose
name ends in .txt. match prints yes and exits 0, or prints no and exits 1.`,
	setup: func(flags *flag.FlagSet) func([]string) error {
		o := &apOptions{threshold: 2}
		flags.StringVar(&o.output, "o", "", "write to `FILE`")
		flags.StringVar(&o.format, "format", "", "the output `FORMAT`: text or json for dump, binary or text for merge")
		flags.Func("threshold", "leave out methods that were called fewer than `N` times, unless hot (default 2)", func(text string) (err error) {
			o.threshold, err = parseUint32(text)
			return err
		})
		flags.Func("checksum", "match only if the profile is for the .abc file with checksum `N`", func(text string) error {
			checksum, err := parseUint32(text)
			o.checksum = &checksum
			return err
		})
		return o.run
	},
})

type apOptions struct {
	output, format string
	threshold      uint32
	checksum       *uint32
}

// parseUint32 reads decimal, or hexadecimal after 0x.
func parseUint32(text string) (uint32, error) {
	base := 10
	digits, hex := strings.CutPrefix(strings.ToLower(text), "0x")
	if hex {
		base = 16
	}
	number, err := strconv.ParseUint(digits, base, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number from 0 to 4294967295", text)
	}
	return uint32(number), nil
}

func (o *apOptions) run(operands []string) error {
	verb := ""
	if len(operands) > 0 {
		verb, operands = operands[0], operands[1:]
	}
	switch {
	case verb != "match" && o.checksum != nil:
		return usagef("--checksum is for ap match")
	case verb == "dump" && len(operands) == 1:
		return o.dump(operands[0])
	case verb == "merge" && len(operands) > 0 && o.output != "":
		return o.merge(operands)
	case verb == "match" && len(operands) == 3 && o.output == "" && o.format == "":
		return o.match(operands[0], operands[1], operands[2])
	}
	return usagef("expected ap dump FILE, ap merge -o FILE FILE..., or ap match FILE RECORD ID; see nativehook ap --help")
}

func readArkProfile(path string) (*arkpgo.Profile, error) {
	data, err := mapped.ReadFile(path, arkpgo.MaxFileSize)
	if err != nil {
		return nil, err
	}
	p, err := arkpgo.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func (o *apOptions) dump(path string) error {
	if !slices.Contains([]string{"", "text", "json"}, o.format) {
		return usagef("--format is %q, but ap dump writes text or json", o.format)
	}
	p, err := readArkProfile(path)
	if err != nil {
		return err
	}
	for _, record := range p.Records {
		if record.Partial {
			notef("%s: record %s was read only in part: it has type information that cannot be skipped", path, record.Name)
		}
	}
	if o.format != "json" {
		return o.write(p, p.Text)
	}
	return o.write(p, func() ([]byte, error) {
		data, err := json.MarshalIndent(p, "", "  ")
		return append(data, '\n'), err
	})
}

func (o *apOptions) merge(paths []string) error {
	if !slices.Contains([]string{"", "binary", "text"}, o.format) {
		return usagef("--format is %q, but ap merge writes binary or text", o.format)
	}
	var profiles []*arkpgo.Profile
	for _, path := range paths {
		p, err := readArkProfile(path)
		if err != nil {
			return err
		}
		if err := p.CheckWritable(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		profiles = append(profiles, p)
	}
	merged := arkpgo.Merge(profiles...)
	if o.format == "text" || o.format == "" && strings.EqualFold(filepath.Ext(o.output), ".txt") {
		return o.write(merged, merged.Text)
	}
	return o.write(merged, merged.Binary)
}

// write applies the threshold to p, and then writes what encode makes of it.
func (o *apOptions) write(p *arkpgo.Profile, encode func() ([]byte, error)) error {
	removed := p.ApplyThreshold(o.threshold)
	data, err := encode()
	if err != nil {
		return fmt.Errorf("%w; ap dump --format json shows any profile", err)
	}
	if removed > 0 {
		notef("methods left out for a count below %d: %d; --threshold 0 keeps them", o.threshold, removed)
	}
	return writeOutput(o.output, privateMode, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (o *apOptions) match(path, record, method string) error {
	id, err := parseUint32(method)
	if err != nil {
		return usagef("the method id %v", err)
	}
	p, err := readArkProfile(path)
	if err != nil {
		return err
	}
	p.ApplyThreshold(o.threshold)
	matches := false
	if o.checksum != nil && !slices.Contains(p.Checksums, *o.checksum) {
		notef("%s is not for the .abc file with checksum %d, so nothing matches", path, *o.checksum)
	} else {
		matches, err = p.Match(record, id)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", path, record, err)
		}
	}
	if !matches {
		fmt.Println("no")
		return exitStatus(1)
	}
	_, err = fmt.Fprintln(os.Stdout, "yes")
	return err
}
