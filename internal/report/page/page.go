// Package page is the HTML report: one file that needs no network, and the data that its script reads.
//
// The script is a set of modules in script/. All that the reader chooses is one State, which lives in the
// URL (state.js). A Choice is what that state picks from the data (choice.js), and each panel draws
// itself from a Choice alone (main.js). So Back, a pasted URL and fresh live data all take one path.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"regexp"
	"strings"
)

var (
	//go:embed page.html
	skeleton string
	//go:embed page.css
	style string
	//go:embed script/*.js
	modules embed.FS
)

var (
	importLine = regexp.MustCompile(`(?m)^import \{.*\} from '\./(\w+\.js)';\n`)
	exportWord = regexp.MustCompile(`(?m)^export `)
)

// join appends a module after those that it imports, since one file cannot hold modules that import each other.
// They then share a scope, so their top-level names must differ.
func join(script *strings.Builder, name string, joined map[string]bool) {
	if joined[name] {
		return
	}
	joined[name] = true
	text, err := modules.ReadFile("script/" + name)
	if err != nil {
		panic(err) // the modules are embedded, and the type check finds a wrong name
	}
	for _, imported := range importLine.FindAllSubmatch(text, -1) {
		join(script, string(imported[1]), joined)
	}
	script.Write(exportWord.ReplaceAll(importLine.ReplaceAll(text, nil), nil))
}

// Write writes the page.
func Write(w io.Writer, data *Data) error {
	// The encoder escapes "<", so no name can end the element that holds the data.
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	var script strings.Builder
	join(&script, "main.js", map[string]bool{})
	hash := sha256.Sum256([]byte(script.String()))
	connect := "'none'"
	if data.Live {
		connect = "'self'"
	}
	_, err = strings.NewReplacer(
		"{{style}}", style, "{{script}}", script.String(), "{{hash}}", base64.StdEncoding.EncodeToString(hash[:]),
		"{{connect}}", connect, "{{data}}", string(encoded),
	).WriteString(w, skeleton)
	return err
}
