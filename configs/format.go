package configs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Marshal writes c as "toml", "json", "textproto" or a whole hiprofiler_cmd "request".
// Parse reads each of them back. TOML and JSON list every field; the other two leave
// out those that are zero and were not given, as an older device may not know them.
func (c *Config) Marshal(format string) ([]byte, error) {
	var out bytes.Buffer
	switch format {
	case "toml":
		for _, s := range append(c.hookSettings(true), c.sessionSettings()...) {
			if err := toml.NewEncoder(&out).Encode(map[string]any{s.key: s.value}); err != nil {
				return nil, err
			}
		}
	case "json":
		separator := "{"
		for _, s := range append(c.hookSettings(true), c.sessionSettings()...) {
			value, err := json.Marshal(s.value)
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&out, "%s\n  %q: %s", separator, s.key, value)
			separator = ","
		}
		out.WriteString("\n}\n")
	case "textproto":
		writeTextproto(&out, "", append(c.hookSettings(false), c.sessionSettings()...))
	case "request":
		out.WriteString("request_id: 1\nsession_config {\n  buffers {\n    pages: 16384\n  }\n")
		writeTextproto(&out, "  ", c.requestSessionSettings())
		out.WriteString("}\nplugin_configs {\n  plugin_name: \"nativehook\"\n  sample_interval: 5000\n  config_data {\n")
		writeTextproto(&out, "    ", c.hookSettings(false))
		out.WriteString("  }\n}\n")
	default:
		return nil, fmt.Errorf("unknown format %q; known are toml, textproto, json and request", format)
	}
	return out.Bytes(), nil
}

type setting struct {
	key   string
	value any
}

// enumName is written without quotes in textproto.
type enumName string

func (c *Config) hookSettings(all bool) []setting {
	var settings []setting
	message := c.Hook.ProtoReflect()
	for _, key := range hookKeys {
		field := hookField(key)
		if !all && !message.Has(field) && !c.Has(key) {
			continue
		}
		value := message.Get(field).Interface()
		if list, ok := value.(protoreflect.List); ok {
			items := make([]any, list.Len())
			for i := range items {
				items[i] = list.Get(i).Interface()
				if number, ok := items[i].(protoreflect.EnumNumber); ok {
					items[i] = int32(number)
					if known := field.Enum().Values().ByNumber(number); known != nil {
						items[i] = enumName(known.Name())
					}
				}
			}
			value = items
		}
		settings = append(settings, setting{key, value})
	}
	return settings
}

func (c *Config) sessionSettings() []setting {
	var settings []setting
	if c.Output != "" {
		settings = append(settings, setting{"output", c.Output})
	}
	if c.Duration != 0 {
		settings = append(settings, setting{"duration", c.Duration.String()})
	}
	if c.MaxFileBytes != 0 {
		settings = append(settings, setting{"max_file_size", c.MaxFileBytes})
	}
	if c.MaxFiles != 0 {
		settings = append(settings, setting{"max_files", c.MaxFiles})
	}
	if c.NoCensus {
		settings = append(settings, setting{"census", false})
	}
	if c.MaxMemoryBytes != 0 {
		settings = append(settings, setting{"max_memory", c.MaxMemoryBytes})
	}
	var pools []any
	for _, pool := range c.Allocators {
		pools = append(pools, pool)
	}
	if len(pools) > 0 {
		settings = append(settings, setting{"allocators", pools})
	}
	return settings
}

func (c *Config) requestSessionSettings() []setting {
	var settings []setting
	if c.Output != "" {
		settings = append(settings, setting{"result_file", c.Output})
	}
	if c.Duration != 0 {
		settings = append(settings, setting{"sample_duration", max(c.Duration, time.Millisecond).Milliseconds()})
	}
	if c.MaxFileBytes != 0 {
		settings = append(settings, setting{"split_file", true}, setting{"split_file_max_size_mb", max(c.MaxFileBytes>>20, 1)})
	}
	if c.MaxFiles != 0 {
		settings = append(settings, setting{"split_file_max_num", c.MaxFiles})
	}
	return settings
}

// hiprofiler_cmd ends a block at its first brace, even one inside a string.
var hideBraces = strings.NewReplacer("{", `\173`, "}", `\175`)

func writeTextproto(out *bytes.Buffer, indent string, settings []setting) {
	for _, s := range settings {
		items, ok := s.value.([]any)
		if !ok {
			items = []any{s.value}
		}
		for _, item := range items {
			if text, ok := item.(string); ok {
				item = hideBraces.Replace(strconv.Quote(text))
			}
			fmt.Fprintf(out, "%s%s: %v\n", indent, s.key, item)
		}
	}
}
