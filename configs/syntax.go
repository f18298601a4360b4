package configs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// keyLocator fails to decode, because the TOML library gives a key's line only in an error.
type keyLocator struct{}

func (keyLocator) UnmarshalTOML(any) error { return errors.New("located") }

func parseTOML(text string) ([]entry, error) {
	// The library's time and memory grow with the square of the nesting, and a config needs none.
	const maxBrackets, maxDots = 1000, 2000
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets || strings.Count(text, ".") > maxDots {
		return nil, fmt.Errorf("a TOML config holds at most %d brackets and %d dots", maxBrackets, maxDots)
	}
	var table map[string]toml.Primitive
	var fault toml.ParseError
	meta, err := toml.Decode(text, &table)
	if errors.As(err, &fault) {
		return nil, lineError{fault.Position.Line, errors.New(fault.Message)}
	} else if err != nil {
		return nil, err
	}
	const maxKeys = 1000
	if len(table) > maxKeys {
		return nil, fmt.Errorf("a TOML config holds at most %d keys", maxKeys)
	}
	var entries []entry
	for key, primitive := range table {
		var value any
		if err := meta.PrimitiveDecode(primitive, &value); err != nil {
			return nil, err
		}
		line := 1
		if errors.As(meta.PrimitiveDecode(primitive, new(keyLocator)), &fault) {
			line = max(1, fault.Position.Line)
		}
		entries = append(entries, entryOf(key, line, value))
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	return entries, nil
}

func parseJSON(text string) ([]entry, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	line, counted := 1, int64(0)
	currentLine := func() int {
		line += strings.Count(text[counted:decoder.InputOffset()], "\n")
		counted = decoder.InputOffset()
		return line
	}
	var entries []entry
	_, err := decoder.Token() // the opening brace
	for err == nil && decoder.More() {
		var key, value any
		key, err = decoder.Token()
		if err == nil {
			keyLine := currentLine()
			err = decoder.Decode(&value)
			if value != nil {
				entries = append(entries, entryOf(fmt.Sprint(key), keyLine, value))
			}
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	} else if err == nil && strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		err = errors.New("text follows the closing brace")
	}
	if err != nil {
		return nil, lineError{currentLine(), err}
	}
	return entries, nil
}

// entryOf converts a value decoded from TOML or JSON. Anything nested becomes an empty block, which no key takes.
func entryOf(key string, line int, value any) entry {
	e := entry{key: key, line: line}
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	for _, item := range items {
		switch item.(type) {
		case []any, map[string]any, []map[string]any, nil:
			e.isBlock = true
		default:
			e.values = append(e.values, fmt.Sprint(item))
		}
	}
	return e
}
