package configs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"nativehook/internal/allocators/signature"
	"nativehook/internal/formats/pb"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/words"
)

var (
	hookFields = new(pb.NativeHookConfig).ProtoReflect().Descriptor().Fields()
	hookKeys   = fieldNames()
	allKeys    = slices.Concat(hookKeys, []string{"output", "duration", "max_file_size", "max_files", "max_memory", "allocators", "census"})
)

func fieldNames() []string {
	names := make([]string, hookFields.Len())
	for i := range names {
		names[i] = string(hookFields.Get(i).Name())
	}
	return names
}

func hookField(key string) protoreflect.FieldDescriptor {
	return hookFields.ByName(protoreflect.Name(key))
}

func isList(key string) bool {
	field := hookField(key)
	return field != nil && field.IsList() || key == "allocators"
}

var separators = strings.NewReplacer("_", "", "-", "")

// fold makes fp_unwind, FP_UNWIND, fp-unwind and fpUnwind one key.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// foldedKeys spares folding each known key again for each line of a file.
var foldedKeys = sync.OnceValue(func() map[string]string {
	folded := map[string]string{}
	for _, key := range slices.Concat(allKeys, requestKeys, sessionKeys, pluginKeys) {
		folded[fold(key)] = key
	}
	return folded
})

// findKey returns the known key that written stands for.
func findKey(written string, known []string) (string, error) {
	key := foldedKeys()[fold(written)]
	if !slices.Contains(known, key) {
		return "", unknownKeyError{written, known}
	}
	return key, nil
}

// An unknownKeyError names the nearest key. That is slow, so it is found only for a message that is shown.
type unknownKeyError struct {
	written string
	known   []string
}

func (e unknownKeyError) Error() string {
	const longestCompared = 64
	folded := fold(e.written)
	folded = folded[:min(len(folded), longestCompared)]
	nearest, least := "", math.MaxInt
	for _, key := range e.known {
		if distance := words.Distance(folded, fold(key)); distance < least {
			nearest, least = key, distance
		}
	}
	return fmt.Sprintf("unknown key %.64q (the nearest is %q)", e.written, nearest)
}

// assign replaces the value of a known key. On an error c is unchanged.
func (c *Config) assign(key string, texts []string) error {
	var err error
	switch field := hookField(key); {
	case !isList(key) && len(texts) != 1:
		err = errors.New("takes one value, not a list")
	case field != nil:
		err = c.assignField(field, texts)
	case key == "allocators":
		err = c.assignAllocators(texts)
	default:
		err = c.assignSession(key, texts[0])
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	c.markGiven(key)
	return nil
}

func (c *Config) assignField(field protoreflect.FieldDescriptor, texts []string) error {
	message := c.Hook.ProtoReflect()
	result := message.NewField(field)
	for _, text := range texts {
		value, err := parseValue(field, text)
		if err != nil {
			return err
		}
		if field.IsList() {
			result.List().Append(value)
		} else {
			result = value
		}
	}
	message.Set(field, result)
	return nil
}

func (c *Config) assignAllocators(texts []string) error {
	for _, text := range texts {
		if _, err := signature.ParsePool(text); err != nil {
			return err
		}
	}
	c.Allocators = slices.Clone(texts)
	return nil
}

func (c *Config) assignSession(key, text string) error {
	switch key {
	case "output":
		return store(&c.Output, parseText, text)
	case "duration":
		return store(&c.Duration, parseDuration, text)
	case "max_file_size":
		return store(&c.MaxFileBytes, bytesize.Parse, text)
	case "census":
		return store(&c.NoCensus, func(text string) (bool, error) {
			isOn, err := parseBool(text)
			return !isOn, err
		}, text)
	case "max_memory":
		return store(&c.MaxMemoryBytes, bytesize.Parse, text)
	}
	return store(&c.MaxFiles, func(text string) (int, error) {
		n, err := parseInteger(text, 0, math.MaxInt32)
		return int(n), err
	}, text)
}

func store[T any](into *T, parse func(string) (T, error), text string) error {
	value, err := parse(text)
	if err == nil {
		*into = value
	}
	return err
}

func parseValue(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.BoolKind:
		b, err := parseBool(text)
		return protoreflect.ValueOfBool(b), err
	case protoreflect.Int32Kind:
		n, err := parseInteger(text, math.MinInt32, math.MaxInt32)
		return protoreflect.ValueOfInt32(int32(n)), err
	case protoreflect.Uint32Kind:
		n, err := parseInteger(text, 0, math.MaxUint32)
		return protoreflect.ValueOfUint32(uint32(n)), err
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		var names []string
		for i := range values.Len() {
			value := values.Get(i)
			names = append(names, string(value.Name()))
			if text := strings.TrimSpace(text); strings.EqualFold(text, names[i]) || text == strconv.Itoa(int(value.Number())) {
				return protoreflect.ValueOfEnum(value.Number()), nil
			}
		}
		return protoreflect.Value{}, fmt.Errorf("%.64q is not one of %s", text, strings.Join(names, ", "))
	}
	text, err := parseText(text)
	return protoreflect.ValueOfString(text), err
}

func parseText(text string) (string, error) {
	if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\uFFFD") {
		return "", fmt.Errorf("%.64q is not UTF-8 text", text)
	}
	return text, nil
}

func parseBool(text string) (bool, error) {
	b, err := strconv.ParseBool(strings.ToLower(strings.TrimSpace(text)))
	if err != nil {
		return false, fmt.Errorf("%.64q is neither true nor false", text)
	}
	return b, nil
}

func parseInteger(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 0, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%.64q is not a whole number from %d to %d", text, least, most)
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%.64q is not a duration such as "30s" or "1h30m"`, text)
	}
	return d, nil
}
