package cmdline

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// MaxScript is the size of the longest script that is followed.
const MaxScript = 32 << 10

// IsShell reports whether a program is a shell with the POSIX grammar.
func IsShell(program string) bool {
	return slices.Contains([]string{"sh", "ash", "bash", "dash"}, path.Base(program))
}

// Shell is the command line of a shell.
type Shell struct {
	// Inline says that the first operand is the script itself, not its file.
	Inline bool
	// Profile says that it first reads a profile, which can change anything.
	Profile  bool
	Operands []string
}

// ParseShell reads the command line of a shell. It fails on any option that
// may keep the shell from running a script.
func ParseShell(argv []string) (shell Shell, ok bool) {
	args := argv[1:]
	for len(args) > 0 && strings.IndexAny(args[0], "-+") == 0 {
		word := args[0]
		args = args[1:]
		if word == "--" || word == "-" {
			break
		}
		switch {
		case word == "--login":
			shell.Profile = true
		case word == "--noprofile", word == "--norc", word == "--posix":
		case strings.Trim(word[1:], "aCcefhiluvxEo") != "":
			return shell, false
		default:
			shell.Inline = shell.Inline || strings.Contains(word, "c")
			shell.Profile = shell.Profile || strings.ContainsAny(word, "il")
			names := strings.Count(word, "o")
			if names > len(args) || slices.Contains(args[:names], "noexec") {
				return shell, false
			}
			args = args[names:]
		}
	}
	shell.Operands = args
	return shell, true
}

// Script is what a script starts, without the rest of its text.
type Script struct {
	// Interpreter is the #! line, split as the kernel splits it and redacted.
	Interpreter []string `json:"interpreter,omitempty"`
	// Last is the redacted command that a shell script hands over to.
	Last *Call `json:"last,omitempty"`
}

// ReadScript reads the start of a text file. whole says that there is no more.
func ReadScript(text []byte, whole bool) Script {
	const kernelBuffer = 256
	var script Script
	if line, ok := bytes.CutPrefix(text[:min(len(text), kernelBuffer)], []byte("#!")); ok {
		line, _, _ = bytes.Cut(line, []byte("\n"))
		line, _, _ = bytes.Cut(line, []byte{0})
		words := []string{strings.Trim(string(line), " \t")}
		if i := strings.IndexAny(words[0], " \t"); i >= 0 {
			words = []string{words[0][:i], strings.TrimLeft(words[0][i:], " \t")}
		}
		if words[0] != "" {
			script.Interpreter = Redact(words)
		}
	}
	shell := script.Interpreter == nil || slices.ContainsFunc(script.Interpreter, IsShell)
	if !shell || !whole {
		return script
	}
	// Without exec, a bare name is just one of the tools on PATH that it uses.
	if call, replaces := lastCommand(string(text)); call != nil && (replaces || call.Argv[0] == Arguments || strings.Contains(call.Argv[0], "/")) {
		call.Argv = Redact(call.Argv)
		script.Last = call
	}
	return script
}

// Inline returns the command that the script given to "sh -c" ends with, or nil.
func Inline(script string) *Call {
	call, _ := lastCommand(script)
	return call
}
