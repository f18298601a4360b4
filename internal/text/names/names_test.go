package names

import (
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

var shortNames = map[string]string{
	"main":                 "main",
	"fill.constprop.0":     "fill",
	"libfoo.so+0x10":       "libfoo.so+0x10",
	"main.(*Server).Serve": "main.(*Server).Serve",
	"[undefined stack 3]":  "[undefined stack 3]",
	"cut<off(int":          "cut<off(int",
	"shop::Index::remember(std::basic_string<char> const&) const &": "shop::Index::remember",
	"std::vector<int>* make<int, 3>(int) [clone .cold]":             "make",
	"unsigned long (anonymous namespace)::count<char>(char)":        "(anonymous namespace)::count",
	"name[abi:cxx11](int)":                                    "name",
	"operator new[](unsigned long)":                           "operator new[]",
	"bool std::operator< <int>(A<int>, A<int>)":               "std::operator<",
	"Out& Out::operator<< <int>(int)":                         "Out::operator<<",
	"Box<int>::operator unsigned long() const":                "Box::operator unsigned long",
	"run(int) const::{lambda(int)#1}::operator()(int) const":  "run::{lambda#1}::operator()",
	"decltype ((a)>(b)) larger<(1)<(2)>(int)":                 "larger",
	"call<&A::operator<>(int)":                                "call",
	"alloc::vec::Vec<T,A>::push::h0123456789abcdef":           "alloc::vec::Vec::push",
	"alloc::slice::<impl [T]>::to_vec":                        "alloc::slice::to_vec",
	"app::apply::<fn(u8) -> u8>::{closure#0}":                 "app::apply::{closure#0}",
	"<alloc::vec::Vec<T> as core::convert::From<&[T]>>::from": "<alloc::vec::Vec as core::convert::From>::from",
}

func TestShort(t *testing.T) {
	for name, want := range shortNames {
		if got := Short(name); got != want {
			t.Errorf("Short(%q) = %q, want %q", name, got, want)
		}
	}
}

// A function must have one short name, whether it comes from a trace or from a symbol.
func TestTextAgreesWithTheDemanglersOptions(t *testing.T) {
	testkit.Need(t, "g++", "nm")
	library := strings.TrimSpace(testkit.MustRun(t, "g++", "-print-file-name=libstdc++.so.6"))
	compared := 0
	for line := range strings.Lines(testkit.MustRun(t, "nm", "-D", "--defined-only", "--without-symbol-versions", library)) {
		words := strings.Fields(line)
		isFunction := words[1] == "T" || words[1] == "W"
		if !isFunction || strings.HasPrefix(words[2], "_ZT") || strings.HasPrefix(words[2], "_ZG") { // thunks and clones
			continue
		}
		compared++
		whole := Demangle(words[2])
		if got, want := Short(whole), ShortOfSymbol(words[2]); got != want {
			t.Errorf("Short(%q) = %q, want %q", whole, got, want)
		}
	}
	if compared < 3000 {
		t.Errorf("only %d names were compared", compared)
	}
}

func FuzzShort(f *testing.F) {
	for name := range shortNames {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if short := Short(name); len(short) > len(name) {
			t.Errorf("Short(%q) = %q", name, short)
		}
	})
}
