// Package script reduces a script, or a supervisor's configuration, to what bears
// on the programs that it starts. The result is cached, so it must hold no secret.
package script

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// MaxSize is the size of the longest script that is followed.
const MaxSize = 128 << 10

// Script is what is kept of a text file.
type Script struct {
	// Interpreter is the #! line, split as the kernel splits it and redacted.
	Interpreter []string `json:"interpreter,omitempty"`
	// Code is redacted shell code that starts what the file does. It is empty if
	// the file is in another language, is not valid, or is too long.
	Code string `json:"code,omitempty"`
	// Supervisord is set for a file that configures it.
	Supervisord *Supervisord `json:"supervisord,omitempty"`
}

// Named reports whether a file is worth reading even without a #! line.
func Named(name string) bool { return isLibrary(name) || isSettings(name) || isINI(name) }

// isLibrary reports whether a file is named like shell code that a script sources.
func isLibrary(name string) bool {
	return slices.Contains([]string{".sh", ".bash", ".envsh"}, path.Ext(name)) ||
		slices.Contains([]string{"functions", "init-functions", "activate"}, path.Base(name))
}

// isSettings reports whether a file is named like a list of variables, which
// may be for a shell or for another reader.
func isSettings(name string) bool {
	return path.Ext(name) == ".env" || path.Dir(name) == "/etc/default" ||
		slices.Contains([]string{"env", "envvars", "os-release"}, path.Base(name))
}

func isINI(name string) bool { return path.Ext(name) == ".conf" || path.Ext(name) == ".ini" }

// IsExecline reports whether a program is the interpreter of execline.
func IsExecline(program string) bool { return path.Base(program) == "execlineb" }

// Read reads the start of a text file, and returns nil if there is nothing to
// keep. whole says that there is no more.
func Read(name string, text []byte, whole bool) *Script {
	s := &Script{Interpreter: interpreter(text)}
	switch {
	case !whole:
	case slices.ContainsFunc(s.Interpreter, IsExecline):
		s.Code = redact(fromExecline(string(text)))
	case s.Interpreter == nil && isINI(name):
		s.Supervisord = readSupervisord(string(text))
	case s.Interpreter == nil && isSettings(name):
		s.Code = (&redactor{settings: true}).redact(string(text))
	case s.Interpreter == nil, slices.ContainsFunc(s.Interpreter, cmdline.IsShell):
		s.Code = redact(string(text))
	}
	if s.Interpreter == nil && s.Code == "" && s.Supervisord == nil {
		return nil
	}
	return s
}

func interpreter(text []byte) []string {
	const kernelBuffer = 256
	line, ok := bytes.CutPrefix(text[:min(len(text), kernelBuffer)], []byte("#!"))
	line, _, _ = bytes.Cut(line, []byte("\n"))
	line, _, _ = bytes.Cut(line, []byte{0})
	program := strings.Trim(string(line), " \t")
	if !ok || program == "" {
		return nil
	}
	if i := strings.IndexAny(program, " \t"); i >= 0 {
		return cmdline.Redact([]string{program[:i], strings.TrimLeft(program[i:], " \t")})
	}
	return []string{program}
}
