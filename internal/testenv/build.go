package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// Binaries are kept in memory, because a shared file would have no test to remove it.
var (
	buildMu  sync.Mutex
	binaries = map[string][]byte{}
)

// Build compiles a main package, named by its import path or relative to the
// test's directory, and returns the path of a binary that lasts as long as the
// test. It compiles each package once per test process.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	source, err := filepath.Abs(pkg)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), filepath.Base(source))

	buildMu.Lock()
	defer buildMu.Unlock()
	if binary, built := binaries[pkg]; built {
		// A child forked during the write would hold the file open, and running it would fail with ETXTBSY.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if err := os.WriteFile(path, binary, 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}

	if out, err := exec.Command("go", "build", "-o", path, pkg).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	binaries[pkg] = binary
	return path
}
