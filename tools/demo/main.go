// Demo publishes a broken release to a registry on loopback, verifies the chart
// that ships it, edits the chart, repairs a tag and verifies again. It is what make
// demo runs:
//
//	demo ARCHCHECK CHART
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: demo ARCHCHECK CHART")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary, chart string) error {
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		return err
	}
	defer reg.Close()
	home, err := os.MkdirTemp("", "archcheck-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	config := filepath.Join(home, ".docker", "config.json")
	if err := errors.Join(os.Mkdir(filepath.Dir(config), 0o700), os.WriteFile(config, reg.DockerConfig(), 0o600)); err != nil {
		return err
	}
	// The chart is edited, so the commands run on a copy of it, under the same name.
	if binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(home, chart), os.DirFS(chart)); err != nil {
		return err
	}
	shell := shell{binary: binary, home: home}

	publish(reg)
	fmt.Printf(`Release 1.4.0 has been pushed to a registry at %s. Its maintainer
is logged in there and works on an ARM laptop, where the chart installs.
`, reg.Host)
	release := []string{chart, "--set", "registry=" + reg.Host}
	if err := shell.archcheck(1, append([]string{"verify"}, release...)...); err != nil {
		return err
	}

	fmt.Println("\nOne fault is a line of the chart, which fix edits in a copy of it.")
	if err := shell.archcheck(1, append([]string{"fix", "--write"}, release...)...); err != nil {
		return err
	}

	fmt.Println("\nA registry write mends the second.")
	if err := shell.archcheck(1, append([]string{"fix", "--apply", "--repo", reg.Host + "/acme/*"}, release...)...); err != nil {
		return err
	}

	fmt.Println("\nThe maintainer makes acme/migrate public in the registry's settings.")
	reg.Repo("acme/migrate").Public()
	return shell.archcheck(0, append([]string{"verify", "--deep"}, release...)...)
}

// publish pushes the release, with three faults that real projects have shipped.
func publish(reg *testregistry.Registry) {
	// Each architecture's job pushed to the release's tag, and arm64 finished last.
	operator := reg.Repo("acme/operator")
	operator.Release("1.3.2")
	operator.Image(testregistry.Image{Tag: "1.4.0-amd64", Platform: "linux/amd64"})
	operator.Tag("1.4.0", operator.Image(testregistry.Image{Tag: "1.4.0-arm64", Platform: "linux/arm64"}))

	// The image took its tag from git, and the chart has no v.
	reg.Repo("acme/agent").Release("v1.4.0")

	// A new repository starts out private.
	reg.Repo("acme/migrate").Private().Release("1.4.0")

	reg.Repo("acme/gateway").Release("2.8.1")
}

// shell runs archcheck away from the user's own credentials and cache.
type shell struct{ binary, home string }

// archcheck shows a command line, runs it and requires the exit code want.
func (s shell) archcheck(want int, args ...string) error {
	fmt.Print("\n$ archcheck")
	for _, arg := range args {
		if strings.Contains(arg, "*") {
			arg = "'" + arg + "'"
		}
		fmt.Print(" ", arg)
	}
	fmt.Println()
	cmd := exec.Command(s.binary, args...)
	cmd.Dir = s.home
	cmd.Env = append(os.Environ(), testregistry.Environ(s.home)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return err
	}
	got := cmd.ProcessState.ExitCode()
	fmt.Printf("$ echo $?\n%d\n", got)
	if got != want {
		return fmt.Errorf("archcheck %s should have exited with %d", args[0], want)
	}
	return nil
}
