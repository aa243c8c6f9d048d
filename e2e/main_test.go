//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// binary is the archcheck under test, built once.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "archcheck-e2e-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary = filepath.Join(dir, "archcheck")
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/archcheck").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building archcheck: %v\n%s", err, out))
	}
	m.Run()
}

// sandbox runs programs in an empty folder, with a home of their own and with
// nothing but loopback in reach.
type sandbox struct {
	t   testing.TB
	dir string
	env []string
}

func newSandbox(t testing.TB) *sandbox {
	return &sandbox{t: t, dir: t.TempDir(), env: append(testregistry.Environ(t.TempDir()), "PATH="+os.Getenv("PATH"))}
}

// path returns the absolute path of a file in the sandbox.
func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

// write creates a file in the sandbox, and the folders above it.
func (s *sandbox) write(name, content string) {
	s.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o777), os.WriteFile(s.path(name), []byte(content), 0o666)); err != nil {
		s.t.Fatal(err)
	}
}

// command prepares a program. One that is missing fails the test: a skip would
// let CI pass without having run it.
func (s *sandbox) command(program string, args ...string) *exec.Cmd {
	s.t.Helper()
	if program == "archcheck" {
		program = binary
	}
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	if cmd.Err != nil {
		s.t.Fatalf("%v; .ci/tools installs it", cmd.Err)
	}
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// outcome is what a program printed, and its exit code.
type outcome struct {
	stdout, stderr string
	code           int
}

// try runs a program to its end, whatever its exit code.
func (s *sandbox) try(program string, args ...string) outcome {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits runs a program that must exit with code.
func (s *sandbox) exits(code int, program string, args ...string) outcome {
	s.t.Helper()
	got := s.try(program, args...)
	if got.code != code {
		s.t.Fatalf("%s %s: exit code %d, want %d\n%s%s", program, strings.Join(args, " "), got.code, code, got.stdout, got.stderr)
	}
	return got
}

// run runs a program that must succeed, and returns its standard output.
func (s *sandbox) run(program string, args ...string) string {
	s.t.Helper()
	return s.exits(0, program, args...).stdout
}

// report runs archcheck with -o json, requires the exit code and returns the report.
func (s *sandbox) report(code int, args ...string) *report.Report {
	s.t.Helper()
	stdout := s.exits(code, "archcheck", append(args, "-o", "json")...).stdout
	result := new(report.Report)
	if err := json.Unmarshal([]byte(stdout), result); err != nil {
		s.t.Fatalf("%v in the report:\n%s", err, stdout)
	}
	return result
}

// serve starts a server that is killed when the test ends. If the test fails,
// the end of what it printed is logged.
func (s *sandbox) serve(program string, args ...string) {
	s.t.Helper()
	var output bytes.Buffer
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if s.t.Failed() {
			s.t.Logf("%s printed:\n%s", program, output.Bytes()[max(0, output.Len()-2000):])
		}
	})
}

// eventually waits for up to two minutes until try succeeds.
func (s *sandbox) eventually(try func() error) {
	s.t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			s.t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// freeAddress returns a loopback address that nothing listens on.
func (s *sandbox) freeAddress() string {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// registry starts distribution's own binary, open to all. Programs push to the
// Host of the store that it returns, or the test fills that store directly.
func (s *sandbox) registry() *testregistry.Store {
	s.t.Helper()
	host, dir := s.freeAddress(), s.t.TempDir()
	config := filepath.Join(dir, "config.yml")
	text := fmt.Appendf(nil, `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {addr: %q}
`, dir, host)
	if err := os.WriteFile(config, text, 0o666); err != nil {
		s.t.Fatal(err)
	}
	s.serve("docker-registry", "serve", config)
	s.eventually(func() error {
		resp, err := http.Get("http://" + host + "/v2/")
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	return testregistry.NewStore(host, dir)
}
