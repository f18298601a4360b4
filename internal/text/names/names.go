// Package names shortens the names of C++ and Rust functions to what a person would say:
// no return type, template arguments, parameters, ABI tags or hashes.
//
// The demangler's options do this for a mangled name. A trace stores names that are already
// demangled, and Rust's older mangling holds its generics as text, so Short works on text.
package names

import (
	"regexp"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Demangle returns the source form of a C++ or Rust name, and any other name as it is.
func Demangle(symbol string) string { return demangleWith(symbol) }

// ShortOfSymbol is Short for a name that may be mangled.
func ShortOfSymbol(symbol string) string {
	return Short(demangleWith(symbol, demangle.NoParams, demangle.NoTemplateParams, demangle.NoEnclosingParams, demangle.NoABITags))
}

func demangleWith(symbol string, options ...demangle.Option) (readable string) {
	if !strings.HasPrefix(symbol, "_Z") && !strings.HasPrefix(symbol, "_R") {
		return symbol
	}
	defer func() {
		if recover() != nil { // the name is untrusted, and the library is not ours
			readable = symbol
		}
	}()
	// Substitutions let a short name expand exponentially, so stop at 2^16 bytes.
	return demangle.Filter(symbol, append(options, demangle.MaxLength(16))...)
}

var buildSuffix = regexp.MustCompile(`( \[clone [^\]]*\]|\.(constprop|isra|part|cold|llvm|lto_priv|__uniq)(\.\d+)?|::h[0-9a-f]{16})+$`)

// WithoutBuildSuffix removes what compilers append to a function's name and change from build to build.
func WithoutBuildSuffix(name string) string {
	if !strings.Contains(name, ".") && !strings.Contains(name, "[clone") && !strings.Contains(name, "::h") { // the pattern is slow
		return name
	}
	return buildSuffix.ReplaceAllString(name, "")
}

const anonymous = "(anonymous namespace)"

var (
	// decorated matches the start of a name that has something to remove.
	decorated = regexp.MustCompile(`^(?:[\w~][^.]*?[<(\[]|\(anonymous namespace\)|<.*>::)`)
	// operator matches an operator's name. After "operator " come words, as in new or a conversion.
	operator = regexp.MustCompile(`^operator(?:\(\)|\[\]|"" ?\w+|<=>|<<=?|>>=?|->\*?|&&|\|\||\+\+|--|[-+*/%^&|~!=<>,]=?| )`)
	// qualifiers follow a method's parameters.
	qualifiers = regexp.MustCompile(`^(?: (?:const|volatile|restrict|&&?))+`)
)

// Short shortens a demangled name. It returns any other name, and one that it cannot follow, as it is.
func Short(name string) string {
	name = WithoutBuildSuffix(name)
	if !strings.ContainsAny(name, "<([") || !decorated.MatchString(name) {
		return name
	}
	s := shortener{rest: name}
	for s.rest != "" {
		if !s.step() {
			return name
		}
	}
	if len(s.out) == 0 {
		return name
	}
	return string(s.out)
}

// A shortener copies a name from rest to out, less the parts to remove.
type shortener struct {
	rest   string
	out    []byte
	spaced bool // spaces are part of the name here, and do not end a return type
}

func (s *shortener) copy(bytes int) {
	s.out = append(s.out, s.rest[:bytes]...)
	s.rest = s.rest[bytes:]
}

// step handles the next token, and reports whether it made sense.
func (s *shortener) step() bool {
	next := s.rest[0]
	startsWord := len(s.out) == 0 || s.out[len(s.out)-1] == ':'
	switch {
	case strings.HasPrefix(s.rest, anonymous):
		s.copy(len(anonymous))
	case next == 'o' && startsWord && operator.MatchString(s.rest):
		s.copyOperator()
	case next == '<' && len(s.out) == 0:
		return s.copyRustType()
	case strings.HasPrefix(s.rest, "::<"): // Rust's generic arguments, or an impl block
		s.rest = s.rest[len("::"):]
	case next == '<', strings.HasPrefix(s.rest, "[abi:"):
		return s.skipBrackets()
	case next == '(':
		balanced := s.skipBrackets()
		s.rest = s.rest[len(qualifiers.FindString(s.rest)):]
		s.spaced = false
		return balanced
	case next == ' ' && !s.spaced: // all so far was the return type
		s.out, s.rest = s.out[:0], s.rest[1:]
	default:
		if next == '{' || next == '}' { // as in {unnamed type#1}
			s.spaced = next == '{'
		}
		s.copy(1)
	}
	return true
}

func (s *shortener) copyOperator() {
	name := operator.FindString(s.rest)
	s.copy(len(name))
	s.spaced = strings.HasSuffix(name, " ")
	if strings.HasPrefix(s.rest, " <") { // as in operator< <int>
		s.rest = s.rest[1:]
	}
}

// copyRustType copies the "<Type as Trait>" that begins the name of a method, less generic arguments.
func (s *shortener) copyRustType() bool {
	end := bracketsEnd(s.rest)
	if end < 0 {
		return false
	}
	inner := shortener{rest: s.rest[1 : end-1]}
	for inner.rest != "" {
		followsName := len(inner.out) > 0 && isWordByte(inner.out[len(inner.out)-1])
		if inner.rest[0] != '<' || !followsName {
			inner.copy(1)
		} else if !inner.skipBrackets() {
			return false
		}
	}
	s.out = append(append(append(s.out, '<'), inner.out...), '>')
	s.rest = s.rest[end:]
	return true
}

func isWordByte(b byte) bool {
	return b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

func (s *shortener) skipBrackets() bool {
	end := bracketsEnd(s.rest)
	if end < 0 {
		return false
	}
	s.rest = s.rest[end:]
	return true
}

// bracketsEnd returns the length of the bracketed text that begins s, or -1 if it is never closed.
// Inside round or square brackets, and after an operand in them, < and > may be comparisons, and do not count.
func bracketsEnd(s string) int {
	angles, others := 0, 0
	for i := 0; i < len(s); i++ {
		switch b := s[i]; {
		case b == 'o' && strings.HasPrefix(s[i:], "operator"):
			i += max(len(operator.FindString(s[i:])), len("operator")) - 1
		case b == '(' || b == '[':
			others++
		case b == ')' || b == ']':
			others--
		case b == '<' && others == 0 && (i == 0 || s[i-1] != ')'):
			angles++
		case b == '>' && others == 0 && s[i-1] != '-':
			angles--
		}
		if angles == 0 && others == 0 {
			return i + 1
		}
	}
	return -1
}
