package configs

import (
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A request fits no one schema and may repeat a key, so prototext cannot read it. This
// parser finds the structure, and leaves only the string literals to prototext.

const maxNesting = 32

var (
	blanks       = regexp.MustCompile(`\A(?:[\s\p{Zs}]+|#.*)*`)
	tokenPattern = regexp.MustCompile(`\A(?:[\w.+-]+|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[{}<>\[\]:;,])`)
	wordPattern  = regexp.MustCompile(`\A[\w.+-]`)
)

type textParser struct {
	rest  string
	token string // empty at the end, and at text that is no token
	line  int
}

func parseTextproto(text string) ([]entry, error) {
	p := textParser{rest: text, line: 1}
	p.advance()
	entries, err := p.entries(0)
	if err == nil && (p.token != "" || p.rest != "") {
		err = p.expected("a key")
	}
	return entries, err
}

// advance returns the current token and moves to the next.
func (p *textParser) advance() string {
	token, skipped := p.token, blanks.FindString(p.rest)
	p.rest = p.rest[len(skipped):]
	if p.rest != "" {
		p.line += strings.Count(skipped, "\n")
	}
	p.token = tokenPattern.FindString(p.rest)
	p.rest = p.rest[len(p.token):]
	return token
}

func (p *textParser) accept(token string) bool {
	if p.token != token {
		return false
	}
	p.advance()
	return true
}

func (p *textParser) expected(what string) error {
	found := "the end of the file"
	if line, _, _ := strings.Cut(p.token+p.rest, "\n"); line != "" {
		found = fmt.Sprintf("%.40q", line)
	}
	return lineError{p.line, fmt.Errorf("expected %s, found %s", what, found)}
}

func (p *textParser) entries(depth int) ([]entry, error) {
	var entries []entry
	for wordPattern.MatchString(p.token) {
		e := entry{line: p.line}
		e.key = p.advance()
		hasColon := p.accept(":")
		var err error
		switch {
		case p.token == "{" || p.token == "<":
			e.isBlock = true
			e.block, err = p.block(depth + 1)
		case !hasColon:
			err = p.expected(fmt.Sprintf(`":" or "{" after %.64s`, e.key))
		case p.accept("["):
			err = p.list(&e, depth+1)
		default:
			err = p.scalar(&e)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
		_ = p.accept(",") || p.accept(";")
	}
	return entries, nil
}

func (p *textParser) block(depth int) ([]entry, error) {
	if depth > maxNesting {
		return nil, lineError{p.line, fmt.Errorf("blocks nest more than %d deep", maxNesting)}
	}
	opened, closer := p.line, "}"
	if p.advance() == "<" {
		closer = ">"
	}
	entries, err := p.entries(depth)
	if err == nil && !p.accept(closer) {
		err = p.expected(fmt.Sprintf("a key, or %q to close the block of line %d", closer, opened))
	}
	return entries, err
}

func (p *textParser) list(e *entry, depth int) error {
	for !p.accept("]") {
		var err error
		if p.token == "{" || p.token == "<" { // only in another plugin's config
			e.isBlock = true
			_, err = p.block(depth)
		} else {
			err = p.scalar(e)
		}
		if err != nil {
			return err
		}
		if !p.accept(",") && p.token != "]" {
			return p.expected(`"," or "]"`)
		}
	}
	return nil
}

func (p *textParser) scalar(e *entry) error {
	if wordPattern.MatchString(p.token) {
		e.values = append(e.values, p.advance())
		return nil
	}
	var literals []string
	for strings.HasPrefix(p.token, `"`) || strings.HasPrefix(p.token, "'") {
		literals = append(literals, p.advance())
	}
	if literals == nil {
		return p.expected(fmt.Sprintf("a value for %.64s", e.key))
	}
	var decoded wrapperspb.BytesValue
	if prototext.Unmarshal([]byte("value:"+strings.Join(literals, " ")), &decoded) != nil {
		return lineError{e.line, fmt.Errorf(`%.64s: invalid escape or character in %.64s; write a backslash as \\`, e.key, literals[0])}
	}
	e.values = append(e.values, string(decoded.Value))
	return nil
}
