package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLimitAndKills(t *testing.T) {
	for name, tc := range map[string]struct {
		groups string
		files  map[string]string
	}{
		"version 2, limited from above": {"0::/a/b\n", map[string]string{
			"a/memory.max": "4096\n", "a/b/memory.max": "max\n", "a/b/memory.events": "oom 9\noom_kill 2\n", "a/memory.events": "oom_kill 7\n"}},
		"version 1 beside version 2": {"0::/x\n4:cpu,memory:/a\n", map[string]string{
			"x/memory.max": "1\n", "memory/a/memory.limit_in_bytes": "4096\n", "memory/a/memory.oom_control": "oom_kill_disable 0\noom_kill 2\n"}},
		"version 1 in a container, which has its group at the top": {"4:memory:/docker/1f\n", map[string]string{
			"memory/memory.limit_in_bytes": "4096\n", "memory/memory.oom_control": "oom_kill 2\n"}},
	} {
		mount := t.TempDir()
		for path, text := range tc.files {
			path = filepath.Join(mount, path)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		if g := parse(tc.groups, mount); g.Limit() != 4096 || g.Kills() != 2 {
			t.Errorf("%s: the limit is %d with %d kills, want 4096 and 2", name, g.Limit(), g.Kills())
		}
	}
}
