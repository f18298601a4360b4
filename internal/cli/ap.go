package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"nativehook/internal/formats/arkpgo"
	"nativehook/internal/mapped"
)

func apCommand() *cobra.Command {
	o := &apOptions{threshold: 2}
	ap := &cobra.Command{
		Use:     "ap",
		Short:   "Dump, merge and match Ark PGO profiles",
		Long:    "Reads Ark PGO profiles, which may be binary or text.",
		Example: "  nativehook ap dump modules.ap",
	}
	ap.PersistentFlags().Func("threshold", "leave out methods that were called fewer than `N` times, unless hot (default 2)", func(text string) (err error) {
		o.threshold, err = parseUint32(text)
		return err
	})
	return withVerbs(ap, o.dumpCommand(), o.mergeCommand(), o.matchCommand())
}

func (o *apOptions) dumpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "dump FILE",
		Short:   "Print a profile",
		Example: "  nativehook ap dump modules.ap --format json",
		Args:    operandsBetween(1, 1),
		RunE:    action(func(paths []string) error { return o.dump(paths[0]) }),
	}
	command.Flags().StringVarP(&o.output, "output", "o", "", "write to `FILE`, not to stdout")
	choiceFlag(command, &o.format, "format", "the output `FORMAT`", "text", "json")
	return command
}

func (o *apOptions) mergeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "merge -o FILE FILE...",
		Short:   "Merge profiles, or convert one between binary and text",
		Example: "  nativehook ap merge -o all.ap first.ap second.ap\n  nativehook ap merge -o modules.txt modules.ap",
		Args:    operandsBetween(1, -1),
		RunE:    action(o.merge),
	}
	command.Flags().StringVarP(&o.output, "output", "o", "", "write to `FILE`, as text if its name ends in .txt")
	choiceFlag(command, &o.format, "format", "the output `FORMAT`", "binary", "text")
	return command
}

func (o *apOptions) matchCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "match FILE RECORD ID",
		Short:   "Print yes and exit 0 if a profile has a method, or print no and exit 1",
		Example: "  nativehook ap match modules.ap main 5",
		Args:    operandsBetween(3, 3),
		RunE:    action(func(operands []string) error { return o.match(operands[0], operands[1], operands[2]) }),
	}
	command.Flags().Func("checksum", "match only if the profile is for the .abc file with checksum `N`", func(text string) error {
		checksum, err := parseUint32(text)
		o.checksum = &checksum
		return err
	})
	return command
}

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
	if o.output == "" {
		return usagef("expected nativehook ap merge -o FILE FILE..., but got no -o")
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
