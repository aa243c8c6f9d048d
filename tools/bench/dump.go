package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

const (
	dumpSize = 50e6
	pod      = `- apiVersion: v1
  kind: Pod
  metadata:
    name: p%d
  spec:
    containers:
    - name: app
      image: %s
      env:
%s  status:
    phase: Running
    containerStatuses:
    - name: app
      ready: true
      state:
        running: {}
`
)

// diagnose prints what one run takes to read a dump of running pods, of 5 kB each.
func diagnose(binary string) error {
	dir, err := os.MkdirTemp("", "archcheck-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		return err
	}
	defer reg.Close()
	image, env := reg.Repo("app").Release("1.0"), strings.Repeat("      - name: SETTING\n        value: some value\n", 100)
	dump, pods := []byte("apiVersion: v1\nkind: List\nitems:\n"), 0
	for ; len(dump) < dumpSize; pods++ {
		dump = fmt.Appendf(dump, pod, pods, image, env)
	}
	if err := os.WriteFile(filepath.Join(dir, "dump.yaml"), dump, 0o666); err != nil {
		return err
	}
	s, err := lab{dir, reg}.measure([]string{binary, "diagnose", "dump.yaml"})
	if err == nil {
		fmt.Printf("\nOne diagnose of a dump of %d MB, with %d pods: %.2f s, %d MB.\n", len(dump)/1e6, pods, s.took.Seconds(), s.megabytes)
	}
	return err
}
