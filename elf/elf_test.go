package elf

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
	"nativehook/internal/text/names"
)

// Each toolchain is a prefix of binutils and a target of clang.
var toolchains = map[string]string{"": "x86_64-linux-gnu", "aarch64-linux-gnu-": "aarch64-linux-gnu", "arm-linux-gnueabihf-": "thumbv7-linux-gnueabihf"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(t testing.TB, compiler string, flags ...string) string {
	common := strings.Fields("-O2 -shared -fPIC -nostdlib -fno-exceptions -Wl,--build-id -Wl,-soname,libshop.so testdata/sample.cc")
	return testkit.Compile(t, compiler, "libshop.so", append(common, flags...)...)
}

func open(t testing.TB, path string, opts Options) *File {
	file := must(Open(path, 0, opts))
	t.Cleanup(file.Close)
	return file
}

// functions asks nm for the functions of a file.
func functions(t testing.TB, path string) map[string]Symbol {
	symbols := map[string]Symbol{}
	for line := range strings.Lines(testkit.MustRun(t, "nm", "-S", path)) {
		if f := strings.Fields(line); len(f) == 4 && strings.Contains("tTW", f[2]) {
			symbols[f[3]] = Symbol{f[3], must(strconv.ParseUint(f[0], 16, 64)) &^ 1, must(strconv.ParseUint(f[1], 16, 64))}
		}
	}
	return symbols
}

// place copies a file to a new path.
func place(t testing.TB, from string, to ...string) string {
	path := filepath.Join(to...)
	testkit.MustRun(t, "install", "-D", from, path)
	return path
}

func TestSymbolsFromEverySource(t *testing.T) {
	for prefix, target := range toolchains {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			testkit.Need(t, prefix+"objcopy", "xz")
			full := compile(t, "clang", "--target="+target, "-fuse-ld=lld", "-g")
			want := functions(t, full)
			objcopy := func(from string, flags ...string) string {
				to := filepath.Join(t.TempDir(), "libshop.so")
				testkit.MustRun(t, prefix+"objcopy", append(flags, from, to)...)
				return to
			}
			debug, stripped := objcopy(full, "--only-keep-debug"), objcopy(full, "-S")
			mini := objcopy(debug, "-S", "--keep-symbol=_ZL6hiddeni", "--keep-symbol=hidden")
			testkit.MustRun(t, "xz", mini)
			byID := t.TempDir()
			id := hex.EncodeToString(open(t, full, Options{}).BuildID())
			place(t, debug, byID, ".build-id", id[:2], id[2:]+".debug")
			linked := objcopy(stripped, "--add-gnu-debuglink="+debug, "-R", ".note.gnu.build-id")
			place(t, debug, filepath.Dir(linked), ".debug", "libshop.so")

			hidden := want["hidden"]
			if hidden.Name == "" {
				hidden = want["_ZL6hiddeni"]
			}
			for source, file := range map[string]*File{
				"symtab":        open(t, full, Options{}),
				"MiniDebugInfo": open(t, objcopy(stripped, "--add-section", ".gnu_debugdata="+mini+".xz"), Options{}),
				"build id":      open(t, stripped, Options{SymbolDirs: []string{byID}}),
				"debuglink":     open(t, linked, Options{}),
			} {
				expected := []Symbol{want["_ZN4shop4Cart5totalEi"], want["release"], hidden}
				for _, symbol := range expected {
					for _, address := range []uint64{symbol.Address, symbol.Address + symbol.Size - 1} {
						if got, _ := file.Symbol(address); got != symbol || symbol.Size == 0 {
							t.Errorf("%s: %#x is in %+v, want %+v", source, address, got, symbol)
						}
					}
				}
				if got := slices.Collect(file.Symbols()); len(got) != 3 || !slices.Contains(got, hidden) {
					t.Errorf("%s: the functions are %+v", source, got)
				}
			}
			file := open(t, stripped, Options{})
			if got, ok := file.Symbol(hidden.Address); ok || file.Lines(hidden.Address) != nil {
				t.Errorf("a stripped function took the name %+v, or has lines", got)
			}
			if vaddr, offset := file.Code(); vaddr == offset {
				t.Error("lld's layout was expected")
			} else if got, _ := file.Address(offset + 4); got != vaddr+4 {
				t.Errorf("offset %#x is address %#x, want %#x", offset+4, got, vaddr+4)
			}

			place(t, full, filepath.Dir(linked), ".debug", "libshop.so")
			var warning string
			if _, ok := open(t, linked, Options{Warn: func(w string) { warning = w }}).Symbol(hidden.Address); ok || !strings.Contains(warning, "checksum differs") {
				t.Errorf("a debug file with another checksum: used %v, warning %q", ok, warning)
			}
		})
	}
}

func TestLinesAgreeWithAddr2line(t *testing.T) {
	testkit.Need(t, "addr2line", "llvm-addr2line")
	discriminator := regexp.MustCompile(` \(discriminator \d+\)`)
	for _, command := range []string{
		"g++ -gdwarf-4", "g++ -gdwarf-5", "g++ -g -gz", "g++ -g -Wl,--compress-debug-sections=zstd", "g++ -g -ffunction-sections",
		"clang -gdwarf-4 -fuse-ld=lld", "clang -gdwarf-5", "clang -gdwarf-4 -fuse-ld=lld --target=thumbv7-linux-gnueabihf",
	} {
		words := strings.Fields(command)
		path := compile(t, words[0], words[1:]...)
		file, total := open(t, path, Options{Warn: func(w string) { t.Error(w) }}), functions(t, path)["_ZN4shop4Cart5totalEi"]
		args, got := []string{"-i", "-e", path}, ""
		chains := map[string]bool{}
		for address := total.Address; address < total.Address+total.Size; address++ {
			args = append(args, fmt.Sprintf("%#x", address))
			chain := ""
			for _, line := range file.Lines(address) {
				got += fmt.Sprintf("%s:%d\n", line.File, line.Line)
				chain += line.Function + ";"
			}
			chains[strings.Replace(chain, "shop::innermost(int)", "innermost", 1)] = true
		}
		oracle := "addr2line"
		if command == "clang -gdwarf-5" {
			oracle = "llvm-addr2line" // binutils 2.40 misses inlined calls whose ranges are indexed
		}
		want := strings.ReplaceAll(discriminator.ReplaceAllString(testkit.MustRun(t, oracle, args...), ""), ":?", ":0")
		if got != want {
			t.Errorf("%s: got\n%swant\n%s", command, got, want)
		}
		if !chains["innermost;shop::Cart::middle(int);shop::Cart::total(int);"] {
			t.Errorf("%s: the inlined calls are %v", command, chains)
		}
	}
}

func TestFinder(t *testing.T) {
	full, other := compile(t, "g++", "-g"), compile(t, "g++", "-g", "-O1")
	id, address := open(t, full, Options{}).BuildID(), functions(t, full)["release"].Address
	stripped, debug := full+".stripped", full+".debug"
	testkit.MustRun(t, "objcopy", "-S", full, stripped)
	testkit.MustRun(t, "objcopy", "--only-keep-debug", full, debug)
	archive, _ := testkit.Archive(t, "libs/libshop.so", must(os.ReadFile(full)))
	const module = "/system/lib/libshop.so"
	for name, tc := range map[string]struct {
		module  string
		id      []byte
		files   map[string]string
		found   string
		warning string
	}{
		"by path":               {module, id, map[string]string{module: full}, module, ""},
		"by base name":          {module, nil, map[string]string{"libshop.so": full}, "/libshop.so", ""},
		"by a padded id":        {module, append(slices.Clone(id), 0, 0), map[string]string{"x/y": full}, "/x/y", ""},
		"a lone namesake":       {module, nil, map[string]string{"x/libshop.so": full}, "/x/libshop.so", ""},
		"two namesakes":         {module, nil, map[string]string{"x/libshop.so": full, "y/libshop.so": other}, "", "there are 2 builds of it"},
		"code and debug file":   {module, id, map[string]string{module: stripped, "x/y": debug}, module, ""},
		"another build":         {module, id, map[string]string{module: other}, "", "its build id is"},
		"past another build":    {module, id, map[string]string{module: other, "z": full}, "/z", "its build id is"},
		"inside an archive":     {"/a/entry.hap!libshop.so", id, map[string]string{"a/entry.hap": archive}, "/a/entry.hap!libshop.so", ""},
		"taken from an archive": {"/a/entry.hap!libshop.so", nil, map[string]string{"libshop.so": full}, "/libshop.so", ""},
	} {
		dir, warning, found := t.TempDir(), "", ""
		for to, from := range tc.files {
			place(t, from, dir, to)
		}
		finder := NewFinder(Options{SymbolDirs: []string{dir}, Warn: func(w string) { warning += w }})
		if file := finder.Find(tc.module, tc.id); file != nil {
			if found = strings.TrimPrefix(file.Name(), dir); file.Lines(address) == nil {
				t.Errorf("%s: no lines", name)
			}
		}
		if found != tc.found || !strings.Contains(warning, tc.warning) || tc.warning == "" && warning != "" {
			t.Errorf("%s: found %q with warning %q; want %q, %q", name, found, warning, tc.found, tc.warning)
		}
		finder.Close()
	}
}

func TestBadFiles(t *testing.T) {
	path := compile(t, "g++", "-g")
	image, address, dir := must(os.ReadFile(path)), functions(t, path)["release"].Address, t.TempDir()
	archive, _ := testkit.Archive(t, "libshop.so", image)
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for bad, want := range map[string]string{dir: "not a regular file", dir + "/fifo": "not a regular file", "elf_test.go": "not an ELF file", archive: "no such uncompressed library"} {
		if _, err := Open(bad, 0, Options{}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), bad) {
			t.Errorf("%s: error %v, want %q", bad, err, want)
		}
	}
	if _, err := FromBytes("cut", image[:100]); err == nil || !strings.Contains(err.Error(), "program headers") {
		t.Errorf("a cut file: %v", err)
	}

	fresh, indexed := open(t, path, Options{}), open(t, path, Options{})
	indexed.Symbol(address)
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	for _, file := range []*File{fresh, indexed} {
		if _, ok := file.Symbol(address); ok || file.Lines(address) != nil || slices.Collect(file.Symbols()) != nil {
			t.Error("a truncated file still answers")
		}
	}
}

func TestCompressionBombsAreRefused(t *testing.T) {
	testkit.Need(t, "xz")
	stream := []byte(testkit.MustRun(t, "xz", "-T1", "--lzma2=dict=1MiB", "-c", "testdata/sample.cc"))
	if got := dictionaryBytes(stream); got != 1<<20 {
		t.Errorf("the dictionary has %d bytes", got)
	}
	stream[16] = 40 // 4 GiB
	le.PutUint32(stream[20:], crc32.ChecksumIEEE(stream[12:20]))
	if _, err := unpackMiniDebugInfo(stream); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("a huge dictionary: %v", err)
	}
	if _, err := new(File).inflate([]byte("\x01\x00\x00\x00\xff\xff\xff\xff\x01\x00\x00\x00")); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("a huge section: %v", err)
	}
}

// BenchmarkFirstSymbol opens $ELF_FILE, or the test itself, and names one address.
func BenchmarkFirstSymbol(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		file := must(Open(cmp.Or(os.Getenv("ELF_FILE"), os.Args[0]), 0, Options{}))
		file.Symbol(file.Entry())
		file.Close()
	}
}

func TestDemangle(t *testing.T) {
	for name, want := range map[string]string{
		"_ZN4shop4Cart5totalEi":                           "shop::Cart::total(int)",
		"_ZN4core3ptr13drop_in_place17h0123456789abcdefE": "core::ptr::drop_in_place",
		"_RNvCs15kBYyAo9fc_7mycrate7example":              "mycrate::example",
		"_Zbroken":                                        "_Zbroken",
		"main":                                            "main",
	} {
		if got := names.Demangle(name); got != want {
			t.Errorf("Demangle(%s) = %s, want %s", name, got, want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(must(os.ReadFile(compile(f, "clang", "-g", "-fuse-ld=lld"))))
	f.Add(must(os.ReadFile(compile(f, "clang", "-gdwarf-4", "-gz", "-fuse-ld=lld", "--target=thumbv7-linux-gnueabihf"))))
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := FromBytes("fuzz", image)
		if err != nil {
			return
		}
		file.SOName()
		for symbol := range file.Symbols() {
			if got, _ := file.Symbol(symbol.Address); got != symbol {
				t.Errorf("%+v is looked up as %+v", symbol, got)
			}
			names.Demangle(symbol.Name)
			file.Lines(symbol.Address + symbol.Size/2)
		}
	})
}
