package libraries

import "testing"

func TestNames(t *testing.T) {
	type kinds struct{ libc, loader, musl, standard bool }
	for file, want := range map[string]kinds{
		"/lib/x86_64-linux-gnu/libc.so.6":  {libc: true, standard: true},
		"/lib64/libc-2.28.so":              {libc: true, standard: true},
		"/lib64/ld-linux-x86-64.so.2":      {loader: true},
		"/system/lib/ld-musl-aarch64.so.1": {true, true, true, true},
		"/system/lib64/libc++_shared.so":   {standard: true},
		"/usr/lib/libstdc++.so.6.0.30":     {standard: true},
		"/usr/lib/libcrypto.so.3":          {},
		"/usr/lib/libc-client.so.2007":     {},
		"/opt/libc.so.6/libmine.so":        {},
	} {
		if got := (kinds{IsLibc(file), IsLoader(file), IsMusl(file), IsStandard(file)}); got != want {
			t.Errorf("%s: %+v, want %+v", file, got, want)
		}
	}
}
