// Package words writes counts of things in English, and compares spellings.
package words

import (
	"strconv"
	"strings"
)

// Digits gives a number with its digits grouped in threes.
func Digits(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Count gives "1 block" or "1,200 blocks".
func Count(n int64, thing string) string { return Digits(n) + " " + inflect(n, thing) }

// Plain is Count without the commas, for lines that scripts read.
func Plain(n int64, thing string) string { return strconv.FormatInt(n, 10) + " " + inflect(n, thing) }

func inflect(n int64, thing string) string {
	switch {
	case n == 1 || n == -1:
		return thing
	case strings.HasSuffix(thing, "s"):
		return thing + "es"
	}
	return thing + "s"
}

// Distance counts the bytes that must be added, removed or replaced to turn one word into another.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
