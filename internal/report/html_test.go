package report

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"nativehook/internal/profile"
	"nativehook/internal/testing/testkit"
)

// browse returns the page's elements after Chromium has run it, with no network.
func browse(t testing.TB, page string) string {
	t.Helper()
	testkit.Need(t, "chromium")
	dir := t.TempDir()
	path := filepath.Join(dir, "report.html")
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	dom := testkit.MustRun(t, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+dir, "--window-size=1200,900", "--dump-dom", "file://"+path)
	return regexp.MustCompile(`(?s)<script.*?</script>`).ReplaceAllString(dom, "")
}

// drive runs a script in the page, which the page's own policy would forbid, and returns what it logged.
func drive(t testing.TB, page, script string) string {
	t.Helper()
	page = regexp.MustCompile(`<meta http-equiv.*>`).ReplaceAllString(page, "")
	page += `<pre id="log"></pre><script>const log = (...a) => byId('log').append(a.join(' ') + '\n');
		try {` + script + `} catch (e) { log(e.stack) }</script>`
	_, logged, _ := strings.Cut(browse(t, page), `<pre id="log">`)
	logged, _, _ = strings.Cut(logged, "</pre>")
	return html.UnescapeString(logged)
}

func TestNamesStayTextInThePage(t *testing.T) {
	dom := browse(t, render(t, example(), Options{Format: "html", Title: "<b>t"}))
	if strings.Contains(dom, "<td><img") || !strings.Contains(dom, "<title>&lt;b&gt;t · nativehook</title>") ||
		!strings.Contains(dom, `<td>&lt;/script&gt;&lt;img src=x onerror="document.title='owned'"&gt;{{data}};`) {
		t.Errorf("got\n%s", dom)
	}
}

func TestPageControls(t *testing.T) {
	got := drive(t, render(t, example(), Options{Format: "html"}), `
		const row = (n) => flame.drawn.filter((d) => d.row === n).map((d) => flame.name(d.box) + '=' + d.box.value).join();
		const firstRow = () => [...byId('table').rows[1].cells].slice(0, 2).map((cell) => cell.textContent).join();
		const point = (id, type, x, y) => {
			const {left, top} = byId(id).getBoundingClientRect();
			byId(id).dispatchEvent(new PointerEvent(type, {pointerId: 1, clientX: left + x, clientY: top + y}));
		};
		const set = (control, property, value, type) => { control[property] = value; control.dispatchEvent(new Event(type)); };
		log('top-down', row(1), row(2));
		point('flame', 'click', 10, 2.5 * rowHeight);
		log('zoomed', row(2), row(3));
		set(directionPicker, 'selectedIndex', 1, 'change');
		log('bottom-up', row(2));
		log('table', firstRow());
		byId('table').rows[0].cells[5].click();
		log('by temporary', firstRow());
		set(inclusiveBox, 'checked', true, 'change');
		set(searchBox, 'value', 'LOAD', 'input');
		log('search', byId('matched').textContent, firstRow());
		point('chart', 'pointerdown', 80, 50);
		point('chart', 'pointerup', 1000, 50);
		log('range', byId('range').textContent, byId('measures').firstChild.textContent);
		set(viewPicker, 'selectedIndex', 1, 'change');
		log('mappings', row(1));
		const light = getComputedStyle(document.body).color;
		byId('theme').click();
		log('theme changed', getComputedStyle(document.body).color !== light);`)
	const want = `top-down main=900,libfoo.so+0x10=100 load=600,parse=300,` + `</script><img src=x onerror="document.title='owned'">{{data}};\n\x1b[2J=100
zoomed load=600 load=600
bottom-up parse=600,parse=300,libfoo.so+0x10=100
table parse,600 B
by temporary format,0 B
search 600 B matches load,600 B
range 1 s to 2 s Gained900 B
mappings grow=4096
theme changed true
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// BenchmarkPageOpens reports how long Chromium takes from navigation to a drawn page with 100,000 stacks of 25 frames.
func BenchmarkPageOpens(b *testing.B) {
	p := profile.New()
	p.AddProcess(&profile.Process{Timeline: []profile.Moment{{}, {Time: 1}}})
	for i := range 100_000 {
		frames := make([]string, 25)
		for depth := range frames {
			frames[depth] = fmt.Sprint("function", depth, "_", i>>depth%400)
		}
		addStack(p, profile.SiteKey{}, leak(1, int64(i%1000+1)), frames...)
		last := &p.Processes[0].Timeline[1]
		last.Changes = append(last.Changes, profile.Change{Site: uint32(i), Live: int64(i%1000 + 1)})
	}
	page := render(b, p, Options{Format: "html"})
	for b.Loop() {
		var ms float64
		if _, err := fmt.Sscan(drive(b, page, "log(performance.now())"), &ms); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(ms, "ms-to-open")
	}
}
