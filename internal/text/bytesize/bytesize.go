// Package bytesize reads and writes sizes as people do.
package bytesize

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const prefixes = "KMGTPE"

// Format gives n in binary units, such as "512 B" or "1.5 MiB".
func Format(n uint64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	value, prefix := float64(n)/1024, 0
	for ; value >= 1023.95; prefix++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, prefixes[prefix])
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?$`)

// Parse reads "4096", "64K", "1.5 MiB" and the like, in any letter case. Every
// unit is a power of 1024.
func Parse(text string) (uint64, error) {
	if match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text))); match != nil {
		value, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
		if match[2] != "" {
			value = math.Ldexp(value, 10*(1+strings.Index(prefixes, match[2])))
		}
		if value < 1<<63 {
			return uint64(value), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 4096, 64K or 1.5MiB", text)
}
